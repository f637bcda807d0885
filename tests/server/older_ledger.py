"""Takes a running service's ledger back to an earlier schema, and upgrades it again."""

from alembic import command
from sqlalchemy import MetaData

from demur.store.ledger import compression, migrations

GROUPS = """INSERT INTO review_groups
SELECT group_key, kind, reason, count(*), max(urgency), min(sequence), max(sequence)
FROM reviews JOIN entries USING (sequence) WHERE state = 'waiting' GROUP BY group_key, kind, reason"""


def upgrade_from(api, revision, *statements):
    """Only the tables and columns of that revision keep their contents. `statements` run before the upgrade."""
    with api.gate.service.review_service._following, api.gate.ledger.transaction() as transaction:
        connection, new, old = transaction.connection, MetaData(), MetaData()
        new.reflect(connection)
        rows = {name: connection.execute(each.select()).mappings().all() for name, each in new.tables.items()}
        stored = {row["sequence"]: row["content"] for row in rows["bodies"]}
        rows["bodies"] = [
            {**row, "content": compression.expand(row["content"], stored.get(row["base"]))}
            for row in rows["bodies"]
        ]
        new.drop_all(connection)
        command.upgrade(migrations._config(connection), revision)
        old.reflect(connection)
        for table in old.sorted_tables:
            if table.name not in ("alembic_version", "review_groups") and rows[table.name]:
                connection.execute(table.delete())
                kept = [{each.name: row[each.name] for each in table.c} for row in rows[table.name]]
                connection.execute(table.insert(), kept)
        for statement in GROUPS, *statements:
            connection.exec_driver_sql(statement)
        migrations.upgrade(connection)
