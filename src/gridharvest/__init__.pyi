from .harvester.importing import import_files as import_files
from .harvester.query import sql as sql
from .harvester.store.reading import connect as connect
