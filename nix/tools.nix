# What every sandbox has on its PATH.
pkgs: [
  pkgs.bash
  pkgs.coreutils
  pkgs.curl
  pkgs.diffutils
  pkgs.findutils
  pkgs.gawk
  pkgs.gnugrep
  pkgs.gnused
  pkgs.gnutar
  pkgs.gzip
  pkgs.jq
]
