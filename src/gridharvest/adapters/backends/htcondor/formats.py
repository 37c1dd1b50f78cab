from gridharvest.adapters.backends.htcondor import json_form, long_form, table_form
from gridharvest.adapters.contract import Format

LONG = Format("htcondor", long_form.recognises, long_form.read)
JSON = Format("htcondor", json_form.recognises, json_form.read)
TABLE = Format("htcondor", table_form.recognises, table_form.read, yields_to_mapping=True)
FORMATS = [LONG, JSON, TABLE]
