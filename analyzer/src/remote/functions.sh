# shellcheck shell=sh
# The functions that `tacho run --on` defines in the board's shell. Paths start with / or ./

# Prints a folder's real path, and then an `ls` line for it and for each folder above it.
tacho_ancestry() (
  cd -P "$1" && pwd -P && ls -ldn . || exit
  while [ "$PWD" != / ]; do
    cd -P .. && ls -ldn . || exit
  done
)

# Prints a line for each file: its checksum and whether it is executable, or - if it is not there.
tacho_describe() (
  for file; do
    if [ -f "$file" ] && sum=$(md5sum <"$file"); then
      if [ -x "$file" ]; then echo "${sum%% *} x"; else echo "${sum%% *}"; fi
    else
      echo -
    fi
  done 2>/dev/null
)

# tacho_receive PATH PARTIAL_PATH BYTES MODE CHECKSUM
# Replaces PATH with the next BYTES of stdin, or leaves it as it was. The shell would take any of
# those bytes that were left unread for commands. So they are read even if they cannot be stored,
# and the shell is killed if they cannot be read.
tacho_receive() (
  umask 077
  if ! { head -c "$3" || kill -9 $$; } | { cat >"$2" || { cat >/dev/null && false; }; }; then
    rm -f "$2"
    exit 1
  elif [ -d "$1" ]; then
    error='a folder has that name'
  elif ! sum=$(md5sum <"$2") || [ "${sum%% *}" != "$5" ]; then
    error='the copy differs from the original'
  else
    # Some file systems have no modes.
    chmod "$4" "$2" 2>/dev/null
    error=$(mv -f "$2" "$1" 2>&1) && exit
  fi
  rm -f "$2"
  echo "$error"
  exit 1
)

# Prints the commands that give another shell this one's umask and resource limits. Shells differ in
# their letters for limits. A soft limit is set twice, because it may never exceed the hard one.
# shellcheck disable=SC3045
tacho_limits() (
  for letter in c d e f i l m n p q r s t u v; do
    soft=$(ulimit -S -$letter) && hard=$(ulimit -H -$letter) &&
      echo "ulimit -S -$letter $soft; ulimit -H -$letter $hard; ulimit -S -$letter $soft"
  done 2>/dev/null
  echo "umask $(umask)"
)
