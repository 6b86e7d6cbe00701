"""Running systems over texts, and the run folder that stores their answers.

`runner` is the central loop. `requester` gets its replies, `batches` fetches them through the Batch API, and
`recording` stores its answers. `folder`, `store` and `migrations` are the database. `predictions`, `results`,
`naming` and `notes` read it back into frames, and `run` makes the report from those.
"""
