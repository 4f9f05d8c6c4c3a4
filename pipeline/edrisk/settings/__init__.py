"""edrisk.toml and the editable rule files, read into validated objects."""
