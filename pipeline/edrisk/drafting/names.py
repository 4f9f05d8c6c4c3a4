"""What hospitals call their columns and tables, in English and Chinese.

A pattern is matched against a whole name without its case, spaces and punctuation. Earlier patterns are likelier.
"""

import re
import unicodedata
from collections.abc import Iterable

from edrisk.extract.files import name_key

_ID = r"(?:id|no|nr|num|number|key|code|identifier)"
_ID_ZH = r"(?:流水号|编号|号码|序号|号|id)"
_WHEN = (
    r"(?:(?:date(?:and)?time|date|time(?:stamp)?|dt|dttm|dtm|ts|at|on|instant)(?:utc|local)?|日期时间|时间|日期|时刻)"
)
_ED = r"(?:ed|er|emergency|急诊)?"
_DEATH = r"(?:death|dth|died|dead|deceased|expired?|mortality|mort|死亡)"
_RESCUE = (
    r"(?:cpr|resuscitation|rescue|(?:cardiac)?arrest|defibrillation|intubation|抢救|心肺复苏|心脏骤停|除颤|气管插管)"
)
# Not "30-day" and the like: no time of the visit is that of such a death.
_SPAN = r"(?:(?:in)?hospital|ed|院内|住院|急诊)?"


def _time_of(what: str) -> str:
    return rf"{_WHEN}(?:of)?(?:{what})|(?:{what})(?:(?:at|in|to|from)?(?:ed|er))?{_WHEN}?"


COLUMNS = {
    "visit_id": (
        rf"{_ED}(?:visit|encounter|enc|attendance|stay|presentation){_ID}|(?:patenc)?csn(?:id)?|(?:就诊|急诊){_ID_ZH}",
        rf"{_ED}(?:visit|encounter|attendance)|(?:episode|admission|case|hadm|contact|record){_ID}|jzlsh|流水号",
        rf"(?:门诊|住院|门急诊|挂号|病例){_ID_ZH}",
    ),
    "patient_id": (
        rf"(?:patient|pat|pt|person|subject){_ID}|mrn|pid|medicalrecord{_ID}|(?:患者|病人){_ID_ZH}",
        rf"(?:hospital|nhs|chart){_ID}|patient|(?:病历|病案|登记|就诊卡){_ID_ZH}",
    ),
    "arrived_at": (
        _time_of(rf"{_ED}(?:arrival|arrived|arrive|presentation|presented|来诊|到院|到达|到诊|入科|就诊)"),
        _time_of(rf"{_ED}(?:registration|registered|reg|checkin|in|visit|attendance|挂号|登记|入急诊|入室)"),
        _time_of(rf"{_ED}(?:admission|admitted|admit|(?:visit|encounter)?start|入院)"),
        r".*(?:arriv|admi[st]|到院|来诊|就诊|入院).*(?:time|date|dttm|时间)",
    ),
    "departed_at": (
        _time_of(rf"{_ED}(?:departure|departed|depart|left|leave|out|checkout|exit|离科|出科|离开|离室|离开急诊|离诊)"),
        _time_of(rf"{_ED}(?:discharge|discharged|disch|(?:visit|encounter)?end|离院|出院)"),
        r".*(?:depart(?!ment)|disch|离|出院).*(?:time|date|dttm|时间)",
    ),
    "sex": (r"(?:patient|患者|病人)?(?:sex|gender|性别)(?:code|atbirth|代码)?|xb", r"(?:is)?(?:male|female)"),
    "age": (r"(?:patient|患者|病人)?(?:age|年龄)(?:at(?:arrival|visit|admission))?(?:in)?(?:years?|yrs?|y|岁)?|nl",),
    "birth_date": (rf"dob|(?:patient)?(?:{_time_of('birth|born|出生')})|birthday|出生年月日?|生日",),
    "triage_level": (
        r"(?:first|initial)?(?:triage(?:level|category|cat|class|code|colou?r|score|acuity|priority)?|acuity(?:level)?)"
        r"|(?:esi|ctas|ats|mts|ktas)(?:level|score|category)?|(?:预检)?分诊(?:级别|等级|分级)|(?:病情|预检)分级",
    ),
    "triaged_at": (_time_of("triaged?|预检|(?:预检)?分诊"),),
    "complaint": (r"(?:chief|presenting|main)?complaints?|reasonforvisit|visitreason|presentingproblem|主诉|就诊原因",),
    # A final or discharge diagnosis is left out: it is written when the outcome is known.
    "diagnosis": (r"(?:ed|initial|working|provisional|急诊|初步)?(?:diagnosis|diagnoses|dx|诊断)(?:name|text|名称)?",),
    "test_id": (
        rf"(?:test|specimen|sample|accession|lab|report|request){_ID}|accession|barcode",
        rf"(?:标本|样本|检验|检验单|化验单|报告|申请单|条码){_ID_ZH}",
    ),
    "collected_at": (
        _time_of("(?:specimen|sample)?(?:collection|collected|collect|drawn?|taken|sampled)|sample|采样|采集|采血"),
    ),
    "specimen": (r"(?:specimen|sample)(?:type|source)|specimen|material|(?:标本|样本)(?:类型|种类|名称)?",),
    "item": (
        r"(?:lab)?(?:item|test|analyte|component|measure|measurement|parameter|vital|observation)name"
        r"|(?:检验|化验|体征)?(?:项目|指标)名称",
        r"item|(?:lab)?test|analyte|component|measure|measurement|parameter|vital|variable|label"
        r"|(?:检验|化验|体征)?(?:项目|指标)",
    ),
    "value": (r"(?:lab|test)?(?:result)?(?:value|result|reading)(?:text)?|(?:检验|化验|检测)?结果值?|数值|测量值|值",),
    "unit": (r"(?:result|value)?(?:units?|uom)|unitofmeasure|(?:结果|计量)?单位",),
    "order_id": (rf"(?:order|note){_ID}|医嘱{_ID_ZH}",),
    "clinical_record": (r"clinicalrecord|order(?:text|name|description)?|医嘱(?:内容|名称)?|notetext|记录内容",),
    "order_type": (r"order(?:type|category|class)|医嘱(?:类型|类别)",),
    "death_at": (rf"dod|{_time_of(_DEATH)}",),
    "rescue_at": (_time_of(rf"{_RESCUE}(?:start|started|开始)?"),),
    "has_died": (rf"(?:is|has|是否)?{_SPAN}{_DEATH}{_SPAN}(?:flag|yn|status|indicator|标志)?",),
    "has_survived": (rf"(?:is|是否)?{_SPAN}(?:survived|survival|alive|存活){_SPAN}(?:flag|yn)?",),
    "outcome": (
        rf"(?:ed|patient|hospital|clinical|final|discharge)?(?:outcome|disposition|dispo){_SPAN}|vitalstatus"
        r"|discharge(?:status|destination|location)|(?:患者|病人|急诊|治疗|临床|出院|离院|离科)?(?:转归|结局|去向|预后)"
        r"|[离出]院方式|出院情况",
    ),
    "hours_after": (r"hours?(?:(?:since|after|from)(?:arrival|admission))?|iculos|(?:来诊|入院)后?小时数?|小时",),
    "bare_id": (r"id|编号",),
}
# The likeliest candidates for each time that a person must choose. These are searched for anywhere in a name.
LIKELY_TIMES = {
    "resulted_at": r"result|report|releas|verif|valid|报告|审核|结果",
    "observed_at": r"observ|chart|vital|measur|record|测量|记录|体征",
    "ordered_at": r"order|placed|医嘱|开立|开嘱",
    "diagnosed_at": r"diagnos|dx|诊断",
    "triaged_at": r"triage|分诊|预检",
    "outcome_at": r"outcome|dispo|depart|discharge|left|转归|离|出院|出科",
}
TABLE_WORDS = {
    "emg_visit": r"visit|encounter|attendance|stay|triage|emergency|^e[dr]|就诊|急诊|分诊",
    "lab_result": r"lab|result|lis|specimen|chem|blood|检验|化验|生化|血",
    "emg_observation": r"vital|observation|flowsheet|体征",
    "emg_order": r"order|note|医嘱",
    "deaths": r"death|outcome|mortality|死亡|转归",
}
SPECIMENS = {
    "urine": r"urin|dipstick|尿常规|尿液|尿检|尿沉渣",
    "venous": r"venous|vbg|静脉血气",
    "csf": r"csf|cerebrospinal|脑脊液",
    "stool": r"stool|fa?ec[ae]|粪|便常规",
    "fluid": r"pleural|ascit|bodyfluid|胸水|腹水|胸腹水",
}
_HEADINGS = (
    r"demographics|patient(?: details)?|visit|vital signs|vitals|lab(?:oratory)?(?: results)?|labs|[cf]bc"
    r"|(?:full )?blood count|ha?ematology|(?:bio)?chemistry|electrolytes|coagulation|(?:liver|renal) function|blood gas"
    r"|(?:基本|患者|病人|就诊)信息|一般资料|生命体征|(?:检验|化验)(?:结果)?|血常规|血?生化|电解质|凝血(?:功能)?"
    r"|[肝肾]功能|心肌酶谱?|血气(?:分析)?"
)
_BRACKETS = r"[(\[【][^()\[\]【】]*[)\]】]"
_CHINESE = r"[\u3400-\u9fff]"
_OTHER_AGES = re.compile(r"month|week|day|月|天|周(?!岁)")


def _keys(header: str) -> set[str]:
    """Also without what stands in brackets, and the Chinese half of a name in two languages."""
    bare = re.sub(_BRACKETS, "", unicodedata.normalize("NFKC", header))
    parts = re.split(r"[\s/_]+", bare)
    return {name_key(header), name_key(bare), "".join(part for part in parts if re.fullmatch(f"{_CHINESE}+", part))}


def matching(role: str, headers: Iterable[str]) -> list[str]:
    """The headers that may hold one of COLUMNS, the likeliest first. Our own name comes before all others."""
    keys = {header: _keys(header) for header in headers if role != "age" or not _OTHER_AGES.search(header.lower())}
    found = (
        header
        for pattern in (name_key(role), *COLUMNS[role])
        for header in keys
        if any(re.fullmatch(pattern, key) for key in keys[header])
    )
    return list(dict.fromkeys(found))


def mentions(pattern: str, name: str) -> bool:
    """Whether the pattern is found anywhere in a table's or column's name."""
    return bool(re.search(pattern, name_key(name)))


def without_time_words(header: str) -> str | None:
    """What a header such as "Troponin time" is the time of, or None if it does not read so."""
    ending = r"[ _]?(?:result|report|结果|报告)?[ _]?(?:date|(?:date ?)?time|dttm|[ _]at|时间|日期)"
    parts = re.fullmatch(rf"(?is)(.*?){ending}", header)
    return name_key(parts[1]) if parts else None


def below_heading(header: str) -> str | None:
    """The rest of a header that starts with a heading which changes no meaning, as "Vital signs Pulse" does."""
    parts = re.fullmatch(rf"(?is)(?:{_HEADINGS}) (.+)", header)
    return parts[1] if parts else None


def legend(header: str) -> dict[str, str]:
    """The meanings of codes that a header explains, as "Sex (1=male, 2=female)" does."""
    text = unicodedata.normalize("NFKC", header)
    found = re.findall(r"(?<!\d)(\d) ?[=:-]? ?([^\W\d]+)", "".join(re.findall(_BRACKETS, text)))
    return dict(found) if len(found) > 1 else {}
