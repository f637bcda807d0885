"""Code owners' reviews of a pull request, as approvals of exactly that change."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Annotated
from urllib.parse import quote

from msgspec import Meta, Struct

from demur.core.approval import Approval, Scope
from demur.core.case import Case
from demur.core.errors import ConfigurationError
from demur.core.kind import Kind
from demur.kinds.changes import fields
from demur.kinds.changes.github import codeowners
from demur.kinds.changes.github.api import GitHubApi, GitHubError
from demur.kinds.changes.github.codeowners import CodeOwners
from demur.kinds.changes.github.rebases import Range, Rebases, Sha
from demur.store.approvals.sources import ShortfallError

_REFERENCE = re.compile(r"([\w-]+/(?!\.\.?#)[\w.-]+)#([1-9]\d{0,9})", re.ASCII)
# GitHub is asked afresh for every assessment. A clock-derived expiry would only make each re-run a new entry.
_NEVER = datetime(9999, 1, 1, tzinfo=UTC)
_DELETED_USER = "ghost"
_WITHOUT_VERDICT = frozenset({"COMMENTED", "PENDING"})
_BASE_CHANGES = frozenset({"base_ref_changed", "base_ref_force_pushed", "automatic_base_change_succeeded"})
_MOST_NAMED = 3

_Time = Annotated[datetime, Meta(tz=True)]


class _User(Struct):
    id: int
    login: str


class _Commit(Struct):
    sha: Sha


class _Branch(_Commit):
    ref: str


class _Pull(Struct):
    state: str
    user: _User | None
    head: _Commit
    base: _Branch


class _Ref(Struct):
    object: _Commit


class _Comparison(Struct):
    merge_base_commit: _Commit


class _Review(Struct):
    user: _User | None
    state: str
    commit_id: Sha | None
    submitted_at: _Time | None = None


class _Event(Struct):
    event: str
    created_at: _Time


class _Access(Struct):
    permission: str


class _Membership(Struct):
    state: str


class OwnerReviews:
    """An `ApprovalSource` for one pull request, named as `OWNER/REPO#N`."""

    def __init__(self, reference: str, api: GitHubApi) -> None:
        if not (match := _REFERENCE.fullmatch(reference.strip())):
            raise ConfigurationError("--github-pr takes OWNER/REPO#NUMBER, such as 'acme/infra#12'")
        self._name, self._repo, self._number, self._api = match[0], f"repos/{match[1]}", match[2], api

    def approvals_for(self, case: Case) -> list[Approval]:
        if case.format != "git":
            raise ShortfallError(f"reviews of {self._name} apply only to a change read as a git range")
        with self._api:
            pull = self._api.get(f"{self._repo}/pulls/{self._number}", _Pull)
            reviews = list(self._api.each(f"{self._repo}/pulls/{self._number}/reviews", list[_Review]))
            if not reviews:
                return []
            tip = self._api.get(f"{self._repo}/git/ref/heads/{quote(pull.base.ref)}", _Ref).object.sha
            rebases = Rebases(self._api, self._repo)
            assessed = self._assessed_range(case, pull, tip, rebases)

            @cache
            def is_current(commit: str) -> bool:
                if commit == pull.head.sha:
                    return True
                base = self._merge_base(tip, commit)
                return base is not None and rebases.same_edit(Range(base, commit), assessed)

            approvers, remarks = self._standing_approvers(pull, reviews, is_current)
            paths = case.system_values(fields.PATH)
            owners, gaps = self._approving_owners(paths, self._code_owners(tip), approvers)
        if gaps or not owners:
            raise ShortfallError("; ".join([*_some(gaps or ["it changes no file"]), *_some(remarks)]))
        # One for each person, for a policy to count. They share an id, since they stand or fall together.
        return [
            Approval(
                id=f"{self._name}@{pull.head.sha[:12]}",
                source="github",
                scope=Scope(kind=Kind.CHANGE, case=case.digest),
                not_after=_NEVER,
                approver=owner,
                reason=f"A code owner of every changed path approved this patch: {', '.join(sorted(owners))}.",
            )
            for owner in sorted(owners)
        ]

    def _assessed_range(self, case: Case, pull: _Pull, tip: str, rebases: Rebases) -> Range:
        """It must be the edit from the merge base to the head, though a merge queue makes that elsewhere."""
        head = pull.head.sha
        if pull.state != "open":
            raise ShortfallError(f"{self._name} is closed")
        if (base := self._merge_base(tip, head)) is None:
            raise GitHubError(f"GitHub cannot compare {self._name} with its base branch")
        assessed = Range(*("".join(case.system_values(end)) for end in (fields.BASE, fields.HEAD)))
        if all(assessed) and rebases.same_edit(Range(base, head), assessed):
            return assessed
        if assessed.head != head:
            raise ShortfallError(
                f"the range does not end at {head[:12]}, the head of {self._name}, nor make the same edit"
            )
        raise ShortfallError(f"the range does not start at {base[:12]}, the merge base of {self._name}")

    def _merge_base(self, tip: str, commit: str) -> str | None:
        comparison = self._api.find(f"{self._repo}/compare/{tip}...{commit}?per_page=1", _Comparison)
        return comparison.merge_base_commit.sha if comparison else None

    def _standing_approvers(
        self, pull: _Pull, reviews: Sequence[_Review], is_current: Callable[[str], bool]
    ) -> tuple[list[str], list[str]]:
        """Whose approval stands, and why each other reviewer's does not."""
        events = self._api.each(f"{self._repo}/issues/{self._number}/events", list[_Event])
        retargeted = max((each.created_at for each in events if each.event in _BASE_CHANGES), default=None)
        latest: dict[int, tuple[str, _Review]] = {}
        remarks = []
        for review in reviews:  # Oldest first. A comment leaves its writer's earlier verdict standing.
            if review.user is None or review.user.login == _DELETED_USER:
                remarks.append("a reviewer's account was deleted")
            elif review.state not in _WITHOUT_VERDICT or review.user.id not in latest:
                latest[review.user.id] = review.user.login, review
        approvers = []
        for login, review in latest.values():
            if review.state == "CHANGES_REQUESTED" and self._may_write(login):
                raise ShortfallError(f"@{login} requested changes")
            if flaw := _flaw(review, pull, retargeted, is_current):
                remarks.append(f"@{login} {flaw}")
            elif self._may_write(login):
                approvers.append(login)
            else:
                remarks.append(f"@{login} has no write access")
        return approvers, remarks

    def _approving_owners(
        self, paths: Sequence[str], rules: CodeOwners, approvers: Sequence[str]
    ) -> tuple[set[str], list[str]]:
        """The approvers who own a path, and what each path without one lacks."""
        is_member = cache(self._is_member)

        @cache
        def approvers_among(owners: tuple[str, ...]) -> set[str]:
            named = {owner.lower() for owner in owners}
            owning = {login for login in approvers if f"@{login.lower()}" in named}
            for team in (owner for owner in owners if owner.startswith("@") and "/" in owner):
                try:
                    owning.update(
                        [each for each in approvers if each not in owning and is_member(team, each)]
                    )
                except GitHubError:
                    # A workflow's own token cannot read teams, which matters only if no other owner approved.
                    if not owning:
                        raise
            return owning

        found, gaps = set[str](), []
        for path in paths:
            owners = rules.of(path)
            if owning := approvers_among(owners):
                found |= owning
            elif any(owner.startswith("@") for owner in owners):
                gaps.append(f"{path} needs {' or '.join(owners)}")
            else:
                gaps.append(f"{path} has no code owner" + " but an e-mail address" * bool(owners))
        return found, gaps

    def _code_owners(self, commit: str) -> CodeOwners:
        for location in codeowners.LOCATIONS:
            content = self._api.raw(f"{self._repo}/contents/{location}?ref={commit}")
            if content is None:
                continue
            if len(content) >= codeowners.MAX_BYTES:
                raise ShortfallError(f"{location} is over 3 MB, so GitHub does not load it")
            return CodeOwners(content.decode("utf-8-sig", "replace"))
        raise ShortfallError("the base branch has no CODEOWNERS file")

    def _may_write(self, login: str) -> bool:
        access = self._api.find(f"{self._repo}/collaborators/{quote(login, safe='')}/permission", _Access)
        return access is not None and access.permission in ("write", "admin")

    def _is_member(self, team: str, login: str) -> bool:
        path = "orgs/{}/teams/{}".format(*team.removeprefix("@").lower().split("/"))
        membership = self._api.find(f"{path}/memberships/{quote(login, safe='')}", _Membership)
        # GitHub answers alike for a stranger to the team and for a team that the token cannot see.
        if membership is None and self._api.find(path, Struct) is None:
            raise GitHubError(f"{team} does not exist, or the token may not read the organisation's members")
        return membership is not None and membership.state == "active"


def _flaw(
    review: _Review, pull: _Pull, retargeted: datetime | None, is_current: Callable[[str], bool]
) -> str | None:
    if review.state != "APPROVED":
        known = {"DISMISSED": "had a review dismissed", "COMMENTED": "only commented"}
        return known.get(review.state, "has not approved")
    if review.user and pull.user and review.user.id == pull.user.id:
        return "is the author"
    if not (review.commit_id and is_current(review.commit_id)):
        return "approved another commit"
    if retargeted and not (review.submitted_at and review.submitted_at > retargeted):
        return "approved before the base branch was changed"
    return None


def _some(items: Sequence[str]) -> list[str]:
    more = len(items) - _MOST_NAMED
    return [*items[:_MOST_NAMED], *[f"{more:,} more"] * (more > 0)]
