name: Tools
description: Installs what the make targets need and do not install themselves

runs:
  using: composite
  steps:
    - name: Install the Rust that Cargo.toml names
      shell: bash
      run: |
        version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
        rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
        echo "RUSTUP_TOOLCHAIN=$version" >>"$GITHUB_ENV"
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
