# shellcheck shell=bash
# Pipes, subshells, traps, job control, and children that die of signals.
seq 100000 | awk '{ print $1 * 7919 % 10007 }' | sort -n | uniq -c | gzip | gunzip | sed 's/ *//' | sha256sum
yes | head -n 1
echo "${PIPESTATUS[*]}"
diff <(echo a) <(echo b)

trap 'echo trapped' USR1
kill -USR1 $$

timeout 0.2 sleep 30
echo "timed out: $?"

sleep 0.2 &
kill -STOP $!
kill -CONT $!
wait $!
echo "stopped and continued: $?"

no-such-command 2>/dev/null
echo "not found: $?"
readlink /proc/self/exe
exit 3
