from gridharvest.adapters.backends.apel import car, messages
from gridharvest.adapters.contract import Format

MESSAGES = Format("apel", messages.recognises, messages.read)
CAR = Format("apel", car.recognises, car.read)
FORMATS = [MESSAGES, CAR]
