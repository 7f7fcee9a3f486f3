"""The leader's check of budgets. It stores alerts, which admission and the planner then heed."""

import logging
import time
from collections.abc import Mapping
from dataclasses import replace

from .._model import BudgetAlert, Level, Notice, Payer, Reason, payer_of, worst_alert
from .._registry import AuditEntry, Registry, Transaction
from .costs import Costs
from .jobs import Jobs

log = logging.getLogger(__name__)


class BudgetWatch:
    def __init__(self, registry: Registry, costs: Costs, jobs: Jobs) -> None:
        self._registry, self._costs, self._jobs = registry, costs, jobs

    async def check(self) -> None:
        rules, store, term = self._costs.rules, self._registry.store, self._registry.replicas.term
        if term is None or not (rules.has_budgets or store.site.alerts):
            return
        alerts, stops = {}, {}
        for budget, spent in (await self._costs.spending()).items():
            if alert := budget.alert(spent, rules.currency):
                alerts[budget.key] = alert
                if alert.is_spent and budget.stop_running:
                    stops[budget.key] = alert

        def edit(transaction: Transaction) -> list[str]:
            before = transaction.site.alerts
            news = [alert.message for key, alert in alerts.items() if before.get(key) != alert]
            if alerts != before:
                self._tell_clusters(transaction, before, alerts)
                transaction.site = replace(transaction.site, alerts=alerts)
            for message in news:
                transaction.audit(AuditEntry(None, "budget", message))
            if stops:
                self._stop_work(transaction, stops)
            return news

        if stops or alerts != store.site.alerts:
            for message in await store.write(edit, term):
                log.warning("%s", message)

    def _tell_clusters(
        self,
        transaction: Transaction,
        before: Mapping[str, BudgetAlert],
        after: Mapping[str, BudgetAlert],
    ) -> None:
        clusters = self._registry.clusters
        for cluster in transaction.records(clusters).values():
            alert = worst_alert(after, payer := payer_of(cluster))
            is_news = alert != worst_alert(before, payer) and cluster.purpose.is_listed
            if is_news and (draft := transaction.draft(clusters, cluster.name)):
                notice = Notice("budget", alert.message) if alert else None
                draft.work = replace(draft.work, budget=notice)
                if alert:
                    draft.note(time.time(), "budget", alert.message, Level.WARNING)

    def _stop_work(self, transaction: Transaction, stops: Mapping[str, BudgetAlert]) -> None:
        """A job that has not begun costs nothing, and goes on waiting."""

        def reason_for(payer: Payer) -> Reason | None:
            alert = worst_alert(stops, payer)
            return Reason("over_budget", alert.message, True) if alert else None

        for job in transaction.records(self._registry.jobs).values():
            if job.all_under_way and (reason := reason_for(job.claimant.payer)):
                self._jobs.stop_in(transaction, job, reason, None)
        clusters = self._registry.clusters
        for cluster in transaction.records(clusters).values():
            is_own = cluster.purpose.is_listed and not (cluster.job or cluster.is_in_line)
            reason = reason_for(payer_of(cluster)) if is_own else None
            if reason and (draft := transaction.draft(clusters, cluster.name)):
                draft.stop(time.time(), reason)
