"""Run DIRAC's own dips service. Only its address is changed: DIRAC would listen on every interface."""

import sys

from DIRAC.Core.Base.Script import Script
from M2Crypto import SSL

SERVICE = sys.argv.pop()


def serve():
    from DIRAC.Core.DISET.private.Transports.M2SSLTransport import SSLTransport
    from DIRAC.Core.DISET.ServiceReactor import ServiceReactor
    from DIRAC.Core.Utilities.ReturnValues import returnValueOrRaise

    listen = SSLTransport.initAsServer

    def listen_on_loopback(transport):
        transport.stServerAddress = ("127.0.0.1", transport.stServerAddress[1])
        return listen(transport)

    SSLTransport.initAsServer = listen_on_loopback
    # IPv4, where DIRAC would open an IPv6 socket.
    SSLTransport._SSLTransport__getConnection = lambda transport: SSL.Connection(transport._SSLTransport__ctx)
    reactor = ServiceReactor()
    returnValueOrRaise(reactor.initialize([SERVICE]))
    returnValueOrRaise(reactor.serve())


Script.localCfg.disableCS()  # the local file is the whole configuration
Script.localCfg.setConfigurationForServer(SERVICE)
Script.localCfg.loadUserData()
serve()
