"""The Tracking dock: editing the lineage, and regions."""
