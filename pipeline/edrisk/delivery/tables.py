"""The four tables of a destination: their types in each database, and how they are created and widened."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import polars as pl
import sqlalchemy as sa
from sqlalchemy.dialects import mssql, mysql, oracle
from sqlalchemy.schema import CreateColumn

PREFIX = "edrisk_"
KEYS = {
    "site_status": ("site",),
    "current_risks": ("site", "visit_id"),
    "alerts": ("site", "alert_id"),
    "risk_scores": ("site", "as_of", "visit_id"),
}
# In characters. At two UTF-16 units each, the keys fit SQL Server's 900 bytes, and a text Oracle's NVARCHAR2.
LONGEST_ID, _LONGEST_SITE, _LONGEST_ORACLE_TEXT = 200, 40, 1000


class Moment(sa.TypeDecorator):
    """A time in UTC, to the microsecond. PostgreSQL and SQLite store its zone too."""

    impl = sa.DateTime
    cache_ok = True

    def load_dialect_impl(self, dialect: sa.Dialect) -> Any:
        """Oracle allows no zone in a key, and MySQL's TIMESTAMP ends in 2038."""
        kinds = {"mysql": mysql.DATETIME(fsp=6), "mssql": mssql.DATETIME2(6), "oracle": oracle.TIMESTAMP()}
        return dialect.type_descriptor((kinds | {"sqlite": sa.Text()}).get(dialect.name, sa.DateTime(timezone=True)))

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | str | None:
        """The time as the database takes it."""
        if value is None or dialect.name == "postgresql":
            return value
        moment = value.astimezone(UTC)
        return moment.isoformat(" ") if dialect.name == "sqlite" else moment.replace(tzinfo=None)

    def process_result_value(self, value: datetime | str | None, dialect: sa.Dialect) -> datetime | None:
        """The stored time, in UTC."""
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
        return moment and moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)


def _is_id(column: str) -> bool:
    return column in ("site", "visit_id", "patient_id", "alert_id", "run_id")


def _text(column: str, dialect: sa.Dialect) -> Any:
    """By default MySQL and SQL Server would take a1 and A1 for one visit."""
    length = _LONGEST_SITE if column == "site" else LONGEST_ID
    match dialect.name, _is_id(column):
        case "mysql", True:
            exact = "utf8mb4_nopad_bin" if getattr(dialect, "is_mariadb", False) else "utf8mb4_0900_bin"
            return sa.String(length, collation=exact)
        case "mysql", False:
            return mysql.LONGTEXT()
        case "mssql", True:
            return sa.NVARCHAR(2 * length, collation="Latin1_General_100_BIN2")
        case "mssql", False:
            return sa.NVARCHAR()
        case "oracle", is_id:
            return sa.NVARCHAR(2 * (length if is_id else _LONGEST_ORACLE_TEXT))
    return sa.Text()


def _type(column: str, dtype: pl.DataType, dialect: sa.Dialect) -> Any:
    if dtype.is_float():
        return sa.Double().with_variant(oracle.BINARY_DOUBLE(), "oracle")
    if dtype.is_integer():
        return sa.BigInteger()
    kinds: dict[object, Any] = {pl.Datetime: Moment(), pl.Date: sa.Date(), pl.Boolean: sa.Boolean()}
    return kinds.get(dtype.base_type()) or _text(column, dialect)


def define(view: str, columns: Mapping[str, pl.DataType], schema: str | None, dialect: sa.Dialect) -> sa.Table:
    """The table that takes these columns of a view."""
    return sa.Table(
        PREFIX + view,
        sa.MetaData(schema=schema),
        *(sa.Column(name, _type(name, dtype, dialect)) for name, dtype in columns.items()),
        sa.PrimaryKeyConstraint(*KEYS[view]),
        # A server's default engine may have no transactions.
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
    )


def prepare(
    connection: sa.Connection, shapes: Mapping[str, pl.Schema], schema: str | None
) -> tuple[dict[str, sa.Table], list[str]]:
    """Create the views' tables and columns that are missing, and return the tables as they then stand.

    A column that this login may not add costs no other its delivery: the statement that adds it is returned instead.
    """
    tables, refused, dialect = {}, [], connection.dialect
    for view, shape in shapes.items():
        table = define(view, shape, schema, dialect)
        with connection.begin():
            if not sa.inspect(connection).has_table(table.name, schema):
                table.create(connection)
            found = connection.execute(sa.select(sa.text("*")).select_from(table).where(sa.false()))
            present = {name.lower() for name in found.keys()}  # noqa: SIM118
            found.close()
        columns = dict(shape)
        for column in (column for column in table.columns if column.name.lower() not in present):
            target = dialect.identifier_preparer.format_table(table)
            statement = f"ALTER TABLE {target} ADD {CreateColumn(column).compile(dialect=dialect)}"
            try:
                with connection.begin():
                    connection.exec_driver_sql(statement)
            except sa.exc.DBAPIError as error:
                if error.connection_invalidated:
                    raise
                refused.append(statement)
                del columns[column.name]
        tables[view] = define(view, columns, schema, dialect)
    return tables, refused


def storable(frame: pl.DataFrame, table: sa.Table, dialect: sa.Dialect) -> pl.DataFrame:
    """The table's columns of the frame, without what the database would refuse, so that one row never stops all."""
    frame = frame.select(table.columns.keys()).with_columns(
        # By way of text, so that an age of 54.3 does not become 54.29999923.
        pl.col(pl.Float32).cast(pl.String).cast(pl.Float64),
    )
    frame = frame.with_columns(pl.when(pl.col(pl.Float64).is_finite()).then(pl.col(pl.Float64)).name.keep())
    for cells in frame.select(pl.col(pl.String)):
        if _is_id(cells.name):
            odd = cells.filter((cells.str.len_chars() > LONGEST_ID) | cells.str.contains("\0", literal=True))
            frame = frame.with_columns(cells.replace({text: _stand_in(text) for text in odd}))
        else:
            longest = _LONGEST_ORACLE_TEXT if dialect.name == "oracle" else None
            frame = frame.with_columns(cells.str.replace_all("\0", "\ufffd", literal=True).str.slice(0, longest))
    return frame


def _stand_in(identifier: str) -> str:
    return identifier.replace("\0", "\ufffd")[:100] + "…" + hashlib.sha256(identifier.encode()).hexdigest()
