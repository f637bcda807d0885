"""Sysmon process alerts as Wazuh writes them, with fresh ids in every field and in the message."""

import random
import uuid
from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 2, 8, tzinfo=UTC)
COMMANDS = [
    "shutdown /s /t 3",
    "net user",
    "net localgroup administrators",
    "whoami /groups",
    "ipconfig /all",
    "schtasks /query /fo csv",
    r"reg query HKLM\Software\Policies",
    "sc query wuauserv",
    "gpupdate /target:computer",
    r"powershell -File C:\Scripts\inventory.ps1",
    r"cmd /c C:\Scripts\backup.bat",
    "wevtutil qe System /c:5",
]


def sysmon(number, command=None, *, seconds_apart=97):
    chance = random.Random(number)
    command = command or COMMANDS[number % len(COMMANDS)]
    program, time = command.split()[0], START + timedelta(seconds=seconds_apart * number)

    def guid():
        return f"{{{uuid.UUID(int=chance.getrandbits(128))}}}"

    fields = {
        "UtcTime": f"{time:%Y-%m-%d %H:%M:%S}.{chance.randrange(1000):03}",
        "ProcessGuid": guid(),
        "ProcessId": str(4 * chance.randrange(100, 4000)),
        "Image": rf"C:\Windows\System32\{program}.exe",
        "FileVersion": "10.0.19041.1 (WinBuild.160101.0800)",
        "CommandLine": command,
        "User": r"NT AUTHORITY\SYSTEM",
        "LogonGuid": guid(),
        "LogonId": hex(chance.randrange(0x10000, 0xFFFFFF)),
        "IntegrityLevel": "System",
        "Hashes": f"SHA256={random.Random(program).getrandbits(256):064X}",
        "ParentProcessGuid": guid(),
        "ParentProcessId": str(4 * chance.randrange(100, 4000)),
        "ParentImage": r"C:\Windows\System32\svchost.exe",
    }
    message = "\r\n".join(["Process Create:", *(f"{name}: {value}" for name, value in fields.items())])
    system = {
        "eventID": "1",
        "channel": "Microsoft-Windows-Sysmon/Operational",
        "systemTime": f"{time:%Y-%m-%dT%H:%M:%S}.1234567Z",
        "eventRecordID": str(50_000 + 7 * number),
        "processID": "2412",
        "threadID": str(4 * chance.randrange(700, 900)),
        "computer": "desk-1.example.test",
        "message": f'"{message}"',
    }
    data = {name[0].lower() + name[1:]: value.replace("\\", "\\\\") for name, value in fields.items()}
    return {
        "id": f"{int(time.timestamp())}.{number}",
        "timestamp": f"{time:%Y-%m-%dT%H:%M:%S}.000+0000",
        "rule": {"id": "92004", "level": 4, "description": "A system tool was run", "firedtimes": number + 1},
        "agent": {"id": "001", "name": "desk-1"},
        "decoder": {"name": "windows_eventchannel"},
        "location": "EventChannel",
        "data": {"win": {"system": system, "eventdata": data}},
    }
