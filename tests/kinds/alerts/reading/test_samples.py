"""Real exports from other people's projects. Each row gives the count, then the first case's facts."""
# ruff: noqa: E501

import pytest

from demur.core.case import Case
from demur.files.reading.documents import Unreadable
from demur.kinds.alerts.reading.reader import Reader

# fmt: off
SAMPLES = [
    ("cef-syslog/cef.log", 4, "Ubiquiti/UniFi Network/544", "2025-09-04 08:32:58", None),
    ("cef-syslog/sshd.log", 24, "", "02-12 14:10:21", "sd-126005"),
    ("cef-syslog/syslog.log", 3, "", "02-12 14:10:21", "sd-126005"),
    ("cloudtrail/events-array.json", 1, "cloudtrail.amazonaws.com/StopLogging", "2024-07-31 13:06:24", "143434273843"),
    ("cloudtrail/records-1150Z.json", 2, "health.amazonaws.com/DescribeEventAggregates", "2023-07-10 11:47:39", "123837392027"),
    ("cloudtrail/records-1225Z.json", 3, "health.amazonaws.com/DescribeEventAggregates", "2023-07-10 12:17:46", "123837392027"),
    ("guardduty/eventbridge.json", 1, "UnauthorizedAccess:EC2/SSHBruteForce", "2018-05-11 14:56:39", "i-99999999"),
    ("guardduty/finding.json", 1, "PrivilegeEscalation:IAMUser/AdministrativePermissions", "2020-02-14 17:59:17", "123456789012"),
    ("guardduty/get-findings.json", 1, "UnauthorizedAccess:EC2/RDPBruteForce", "2020-10-06 05:10:58", "i-053d1520f53584149"),
    ("guardduty/securityhub-asff.json", 4, "TTPs/Defense Evasion/DefenseEvasion:EC2-UnusualDNSResolver", "2024-01-17 11:19:23", "arn:aws:ec2:us-east-1:123456789012:instance/i-1234567890"),
    ("microsoft/defender-incident.json", 1, "OfficeATP/Email reported by user as malware or phish", "2020-09-06 12:04:00", "testUser3@contoso.com"),
    ("microsoft/graph-alerts-v2-list.json", 1, "microsoftDefenderForEndpoint/e0da400f-affd-43ef-b1d5-afc2eb6f2756", "2021-04-26 07:45:50", "tempDns"),
    ("microsoft/sentinel-incident.json", 1, "", "2022-06-02 09:52:00", None),
    ("microsoft/sentinel-securityalert-2019.csv", 15, "DC local group addition - Demo", "2019-01-11 06:31:40", "DHCPContoso77"),
    ("microsoft/sentinel-securityalert-2024.csv", 12, "WindowsDefenderAtp/9bfe28a9-21eb-4f8a-b51e-38ebd3650c88", "2024-07-02 09:47:31", "mb-winclient.internal.niseko.alpineskihouse.co"),
    ("ocsf/prowler-aws.ocsf.json", 5, "accessanalyzer_enabled", "2025-02-14 13:27:03", "<resource_uid>"),
    ("ocsf/prowler-azure.ocsf.json", 5, "appinsights_ensure_is_configured", "2025-02-14 13:27:30", "AppInsights"),
    ("ocsf/prowler-older.ocsf.json", 3, "iam_role_administratoraccess_policy_permissive_trust_relationship", "2024-06-03 14:15:19", "arn:aws:iam::123456789012:role/myAdministratorExecutionRole"),
    ("splunk/es-notable.json", 1, "Identity - Root sucess - Rule", "2024-06-05 09:15:24", "xxx.xxx.x.x"),
    ("splunk/search-export.csv", 1, "", "2012-11-28 00:44:05", "dfoster-mbp17.local"),
    ("splunk/search-export.json", 5, "", None, None),
    ("splunk/search-results.json", 4, "", "2018-09-03 16:10:10", "127.0.0.1"),
    ("suricata/alerts-array.json", 44, "2001219", "2019-01-02 03:50:11", "138.68.3.71"),
    ("suricata/eve-detect.jsonl", 4, "2034125", "2022-07-12 06:22:33", "1.2.3.5"),
    ("suricata/fast.log", 4, "2200074", "2022-07-11 10:29:01", "172.31.18.55"),
    ("wazuh/ait-ads.jsonl", 15, "86601/2024364", "2022-01-24 03:57:01", "172.19.130.68"),
    ("wazuh/indexer-hits-mixed.jsonl", 10, "2502", "2025-06-24 18:31:55", "Linux-Server"),
    ("wazuh/indexer-hits-windows.jsonl", 5, "92005", "2025-07-04 19:08:56", "Win11Client"),
]
# fmt: on


@pytest.mark.parametrize(
    ("name", "count", "rule", "time", "target"), SAMPLES, ids=[row[0] for row in SAMPLES]
)
def test_a_sample_gives_its_cases_with_or_without_its_name(
    shared_data, tmp_path, name, count, rule, time, target
):
    path = shared_data / "alert-formats" / name
    items = list(Reader().read(path))
    cases = [item for item in items if isinstance(item, Case)]
    assert not [item for item in items if isinstance(item, Unreadable)]
    assert (len(cases), cases[0].rule) == (count, rule)
    year = "" if name.endswith(("sshd.log", "syslog.log")) else "%Y-"  # Syslog writes none.
    assert (cases[0].time and cases[0].time.strftime(f"{year}%m-%d %H:%M:%S")) == time
    assert next((party.names[0] for party in cases[0].targets), None) == target

    (tmp_path / "export").write_bytes(path.read_bytes())
    assert [item for item in Reader().read(tmp_path / "export") if isinstance(item, Case)] == cases


@pytest.mark.parametrize("year", [2019, 2024])
def test_sentinels_rule_key_tells_its_detections_apart(shared_data, year):
    cases = list(Reader().read(shared_data / f"alert-formats/microsoft/sentinel-securityalert-{year}.csv"))
    pairs = {(case.rule, case.title) for case in cases}
    assert len(pairs) == len({rule for rule, _ in pairs}) == len({title for _, title in pairs}) > 10
