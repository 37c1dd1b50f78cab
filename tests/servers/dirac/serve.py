"""Run a service in DIRAC's own Tornado server on loopback, with Python's ssl module in place of M2Crypto's stream.

DIRAC expects a patched Tornado that is not published on PyPI. Only the TLS layer is swapped here:
certificate parsing, authorization, the handlers and the JSON encoding are DIRAC's.
"""

# ruff: noqa: E402  (DIRAC reads the environment and Tornado as it is imported)
import os
import ssl
import sys

SERVICE = sys.argv.pop()
os.environ["DIRAC_USE_TORNADO_IOLOOP"] = "true"

import tornado.httpserver
import tornado.httputil
import tornado.iostream
from M2Crypto import X509


class LoopbackServer(tornado.httpserver.HTTPServer):
    def initialize(self, *args, ssl_options, **kwargs):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(ssl_options["certfile"], ssl_options["keyfile"])
        context.load_verify_locations(capath=ssl_options["ca_certs"])
        context.verify_mode = ssl.CERT_OPTIONAL  # checked when offered, as with DIRAC's verify_peer
        context.verify_flags |= ssl.VERIFY_ALLOW_PROXY_CERTS
        super().initialize(*args, ssl_options=context, **kwargs)

    def listen(self, port):
        super().listen(port, address="127.0.0.1")


def peer_chain(request):
    """The certificates that the client sent and the handshake accepted, leaf first."""
    tls = request.connection.stream.socket._sslobj
    if tls.getpeercert(True) is None:
        return []
    return [X509.load_cert_string(cert.public_bytes().encode()) for cert in tls.get_unverified_chain()]


tornado.iostream.SSLIOStream.configure = staticmethod(lambda *args, **kwargs: None)
tornado.httputil.HTTPServerRequest.get_ssl_certificate = lambda self: next(iter(peer_chain(self)), None)
tornado.httputil.HTTPServerRequest.get_ssl_certificate_chain = lambda self: peer_chain(self)[1:]

from DIRAC.Core.Base.Script import Script

Script.localCfg.disableCS()  # the local file is the whole configuration
Script.parseCommandLine()

from DIRAC.Core.Tornado.Server import TornadoServer as module

module.HTTPServer = LoopbackServer
module.TornadoServer(services=[SERVICE]).startTornado()
