"""Alerts from a SIEM or a sensor. A permit closes one."""
