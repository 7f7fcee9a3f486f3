import ssl


def context(files, purpose):
    """Either side shows the member's certificate, and demands one of the same cluster."""
    result = ssl.create_default_context(purpose, cafile=files / "ca.pem")
    result.check_hostname = False
    result.verify_mode = ssl.CERT_REQUIRED
    result.load_cert_chain(files / "cert.pem", files / "key.pem")
    return result
