"""From a spec to mathematics: residuals, proofs, well-posedness and the plan."""
