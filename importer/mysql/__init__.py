"""Reads MySQL and MariaDB: consistent snapshots, and what their tables look like."""

from adindex.importer.mysql.connection import mysql_settings
from adindex.importer.mysql.description import TableDescription, describe_tables
from adindex.importer.mysql.dump import Dump, dump_tables

__all__ = ["Dump", "TableDescription", "describe_tables", "dump_tables", "mysql_settings"]
