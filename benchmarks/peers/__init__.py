"""The engines that a team would use instead."""
