#!/bin/sh
# A C compiler that first edits the sources with the sed script in $FAULT.
for word; do
    case $word in *.c) sed -E -i "$FAULT" "$word" ;; esac
done
exec cc "$@" -O0
