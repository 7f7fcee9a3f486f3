"""The methods of `Gateway` for your secrets and your notifications."""

from __future__ import annotations

from .._account_reports import NotificationReport, SecretReport, parse_notification, parse_secret
from .._api import ApiClient
from .._errors import GatewayRequestError
from .._modes import ModeT, blocking_or_async
from .._transport.window import Since, Window


class AccountMethods(ApiClient[ModeT]):
    @blocking_or_async
    def set_secret(self, name: str, value: str | bytes) -> SecretReport:
        """Store a secret, or replace its value. Only a job or cluster that names it can read it.

        Args:
            name: Such as `"DB_PASSWORD"`. Letter case does not count. An admin sets a group's
                secret as `"GROUP/NAME"`, and any member can then read it through a job.
            value: Up to 64 KiB, which are kept exactly as they are.

        Returns:
            The secret's report. If the gateway is asynchronous, await it.

        Raises:
            GatewayRequestError: The name is not valid, or the value is empty or too large.
            QuotaError: You have as many secrets as one user may.
        """
        if not (isinstance(name, str) and isinstance(value, str | bytes)):
            raise GatewayRequestError("A secret's name is text, and its value is text or bytes.")
        data = value.encode(errors="surrogateescape") if isinstance(value, str) else value

        async def send() -> SecretReport:
            return parse_secret(await self._api.call("PUT", "/secrets", name, body=data))

        return self._run(send)

    @blocking_or_async
    def list_secrets(self, *, owner: str | None = None) -> list[SecretReport]:
        """List your secrets and those of your groups, without their values.

        Args:
            owner: For admins: list this user's secrets instead of your own.

        Returns:
            A report for each. If the gateway is asynchronous, await it.
        """

        async def fetch() -> list[SecretReport]:
            found = await self._api.call("GET", "/secrets", query={"owner": owner})
            return list(map(parse_secret, found["items"]))

        return self._run(fetch)

    @blocking_or_async
    def delete_secret(self, name: str, *, owner: str | None = None) -> None:
        """Delete a secret. What is running keeps it. If the gateway is asynchronous, await this.

        Args:
            name: As for `set_secret`.
            owner: For admins: the user whose secret it is.

        Raises:
            GatewayRequestError: There is no such secret.
        """

        async def delete() -> None:
            await self._api.call("DELETE", "/secrets", name, query={"owner": owner})

        return self._run(delete)

    @blocking_or_async
    def list_notifications(
        self, *, owner: str | None = None, limit: int | None = None, since: Since | None = None
    ) -> list[NotificationReport]:
        """List the mails and webhooks about your jobs, and whether each has been sent.

        Args:
            owner: For admins: list this user's notifications.
            limit: List only this many, the newest.
            since: As for `list_jobs`.

        Returns:
            A report for each, oldest first. If the gateway is asynchronous, await it.
        """
        window = Window.of(limit, since)

        async def fetch() -> list[NotificationReport]:
            return list(map(parse_notification, await self._api.notifications(owner, window)))

        return self._run(fetch)

    @blocking_or_async
    def get_webhook_key(self) -> str:
        """Fetch the key with which your webhooks are signed, for their receivers to check them.

        Returns:
            The key, which begins with `whsec_`. If the gateway is asynchronous, await it.
        """

        async def fetch() -> str:
            return str((await self._api.call("GET", "/notifications/key"))["key"])

        return self._run(fetch)
