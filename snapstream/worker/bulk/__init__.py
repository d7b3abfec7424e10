"""Whole batches through aiokafka. Its private parts are used here, so it is pinned exactly."""
