"""Keep users' text from running as a formula when a CSV file is opened in a spreadsheet."""

FORMULA_START = r"^[=+\-@\t\r]"


def inert_text_sql(text: str) -> str:
    """Return SQL for the VARCHAR expression `text`, with an apostrophe before anything that opens a formula."""
    return rf"regexp_replace({text}, '{FORMULA_START}', '''\0')"
