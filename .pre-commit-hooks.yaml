# Both hooks check the whole project in one process, whichever files changed: an edit to a dataset
# can break a loop in a file that the commit does not touch.
- id: collint
  name: collint
  description: Find collectives that only some ranks reach.
  entry: collint check --tracked-only
  language: python
  files: \.(py|toml|json|ya?ml|cfg|txt|lock|md|sh|slurm|sbatch)$
  pass_filenames: false
  require_serial: true

- id: collint-fix
  name: collint fix
  description: Apply collint's safe fixes.
  entry: collint fix --apply --tracked-only
  language: python
  files: \.(py|toml|json|ya?ml|cfg|txt|lock|md|sh|slurm|sbatch)$
  pass_filenames: false
  require_serial: true
