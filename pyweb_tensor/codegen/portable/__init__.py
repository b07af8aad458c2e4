"""The subset of WGSL that scalar code is written in, as typed trees for other code generators."""
