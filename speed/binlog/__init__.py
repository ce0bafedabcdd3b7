"""Follows a MySQL or MariaDB binlog, and sends the changes of the configured tables on."""

from adindex.speed.binlog.reader import run_binlog

__all__ = ["run_binlog"]
