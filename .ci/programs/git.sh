# shellcheck shell=bash
# A repository whose hashes never change: commits, a hook, a merge, a threaded repack and a clone.
set -eu
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
export GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@example.com,DATE=2020-01-01T00:00:00Z}

git init -q -b main origin
cd origin
printf '#!/bin/sh\necho hook\n' >.git/hooks/pre-commit
chmod +x .git/hooks/pre-commit
for step in 1 2 3; do
    seq 1 "$step" 20000 >numbers
    git add numbers
    git commit -qm "Step $step"
done
git checkout -qb side HEAD~
echo side >file
git add file
git commit -qm Side
git merge -qm Merge main
git repack -qad --threads=2
git clone -q --no-local . ../copy
git -C ../copy fsck
git -C ../copy log --graph --stat
