# An organisation behind nginx.conf: two logins, quotas, and a backend for one group.
# Set the variable that it reads.
import os

c.Proxy.address = "127.0.0.1:8000"
c.Proxy.public_url = "https://gateway.example.org"
c.Proxy.trusted_proxies = ["127.0.0.1"]
c.DaskGateway.log_json = True

c.DaskGateway.authenticators = ["oidc", "jupyterhub"]

c.OIDCAuthenticator.label = "your campus account"
c.OIDCAuthenticator.issuer = "https://login.example.org/realms/campus"
c.OIDCAuthenticator.client_id = "cluster-gateway"
c.OIDCAuthenticator.client_secret = os.environ["GATEWAY_CLIENT_SECRET"]
# In c.Authenticator, this would also make an admin of every notebook of these people.
c.OIDCAuthenticator.admin_groups = ["platform"]

# Notebooks log in with the token that they already have. Their names must be those of the provider.
c.JupyterHubAuthenticator.jupyterhub_api_url = "https://hub.example.org/hub/api"
c.JupyterHubAuthenticator.jupyterhub_service_name = "gateway"

c.Backend.builtin_options = True
c.DaskGateway.backends = {
    "standard": {"backend_class": "local-per-user"},
    "large": {
        "backend_class": "local-per-user",
        "worker_memory": "16 GiB",
        "allowed_groups": ["research"],
    },
}

c.Quotas.user = {"clusters": 3, "cores": 16, "memory": "64 GiB"}
c.Quotas.group_overrides = {"research": {"cores": 64, "memory": "256 GiB"}}
c.Quotas.group_pools = {"students": {"cores": 48}}
c.Quotas.backends = {"large": {"memory": "512 GiB"}}
