#!/bin/bash
# Git: commits, branches, merges, a rebase, clones, a push, repacking and a check. Fixed dates fix every hash.
# shellcheck source-path=SCRIPTDIR source=common.sh
source /applications/common.sh

export GIT_{AUTHOR,COMMITTER}_{NAME=Tester,EMAIL=tester@example.org,DATE='1700000000 +0000'}
git init -q -b main work
cd work
mkdir data
for number in {1..30}; do seq $((number * 50)) >"data/$number"; done
ln -s data/1 link
printf '#!/bin/sh\necho hooked >>../hook.log\n' >.git/hooks/post-commit
chmod +x .git/hooks/post-commit
git add .
git commit -qm first

git switch -qc topic
sed -i '1s/.*/top/' data/30
git mv data/2 data/two
git commit -qam topic
git switch -q main
sed -i '$s/.*/bottom/' data/30
git commit -qam main
git merge -q -m merge topic >/dev/null
echo "merged: $(sed -n '1p; $p' data/30 | xargs)"

git switch -qc rival main~
echo rival >data/1
git commit -qam rival
git rebase -q main
git switch -q main
echo main >data/1
git commit -qam conflict
git merge rival >/dev/null || echo "conflict: $(git status --short)"
git merge --abort

git clone -q --bare . ../linked.git
git clone -q "file://$PWD/../linked.git" ../copy
cd ../copy
echo new >new
git add new
git commit -qm pushed
git push -q
cd ../linked.git
git gc -q --aggressive --prune=now
git fsck --full --strict --no-progress
git count-objects -v | grep -E '^(count|in-pack|packs):'
echo "commits: $(git rev-list --count main)"
git log --graph --format='%H %s' main
git archive main | tar -xO data/two | tail -n 1
echo "hook ran: $(wc -l <../hook.log)"
