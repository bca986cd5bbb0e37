# What scripts/package installs.
channels: [conda-forge]
dependencies:
  - rattler-build
  - patchelf
