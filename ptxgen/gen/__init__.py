"""From a spec to source text: the spec model, its axes, the templates and the output folder."""
