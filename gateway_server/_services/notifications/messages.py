"""What a notification says, in each of its forms."""

import email.utils
import html
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from email.message import EmailMessage
from typing import Any
from urllib.parse import quote

from ..._model import Notification

_VERBS = {"done": "is done", "failed": "failed", "stopped": "was stopped"}


@dataclass(frozen=True, slots=True)
class Message:
    notification: Notification
    gateway_url: str

    @property
    def subject(self) -> str:
        topic, owner = self.notification.topic, self.notification.owner
        if topic.job is None:
            return f"The schedule {topic.schedule} of {owner} could not start its job"
        return f"The job {topic.job} of {owner} {_VERBS[topic.outcome]}"

    @property
    def link(self) -> str:
        topic, owner = self.notification.topic, quote(self.notification.owner, safe="")
        page = "jobs" if topic.job else "schedules"
        name = quote(str(topic.job or topic.schedule), safe="")
        return f"{self.gateway_url}/#/{page}/{name}/{owner}"

    def as_mail(self, sender: str, recipient: str) -> EmailMessage:
        notification, topic, mail = self.notification, self.notification.topic, EmailMessage()
        domain = email.utils.parseaddr(sender)[1].rpartition("@")[2]
        mail["From"], mail["To"], mail["Subject"] = sender, recipient, self.subject
        mail["Date"] = email.utils.formatdate(notification.created_at, usegmt=True)
        # A repeat has the same id, by which mail programs drop it.
        mail["Message-ID"] = f"<{notification.key}@{domain}>"
        mail["Auto-Submitted"] = "auto-generated"
        facts = {"Title": topic.title, "Schedule": topic.schedule, "Tick": topic.tick}
        lines = [f"{label}: {value}" for label, value in facts.items() if value]
        paragraphs = f"{self.subject}.", topic.message, "\n".join(lines), self.link
        mail.set_content("\n\n".join(filter(None, paragraphs)), cte="quoted-printable")
        return mail

    def as_json(self, form: str) -> dict[str, Any]:
        notification, topic = self.notification, self.notification.topic
        if form == "slack":
            text = html.escape(f"{self.subject}. {topic.message}", quote=False)
            return {"text": f"{text}\n{self.link}", "mrkdwn": False}
        if form == "teams":
            card = {
                "contentType": "application/vnd.microsoft.card.adaptive",
                "content": self._card(),
            }
            return {"type": "message", "attachments": [card]}
        return {
            "type": f"job.{topic.outcome}" if topic.job else "schedule.failed",
            "timestamp": datetime.fromtimestamp(notification.created_at, UTC).isoformat(),
            "data": {"owner": notification.owner, **asdict(topic), "link": self.link},
        }

    def _card(self) -> dict[str, Any]:
        # Unlike a TextBlock, a TextRun does not read a user's text as Markdown.
        runs = (
            {"type": "TextRun", "text": self.subject, "weight": "Bolder"},
            {"type": "TextRun", "text": self.notification.topic.message},
        )
        return {
            "type": "AdaptiveCard",
            "version": "1.2",
            "body": [{"type": "RichTextBlock", "inlines": [run]} for run in runs],
            "actions": [{"type": "Action.OpenUrl", "title": "Open", "url": self.link}],
        }
