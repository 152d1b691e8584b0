#!/bin/bash
# SQLite: transactions with a journal and with a write-ahead log, shared by processes, and recovery from a crash.
# shellcheck source-path=SCRIPTDIR source=common.sh
source /applications/common.sh

sql() {
    sqlite3 -bail -cmd '.timeout 200000' bank.db "$@"
}

sql "CREATE TABLE account (id INTEGER PRIMARY KEY, balance INTEGER, note TEXT);
    INSERT INTO account SELECT value, 100, printf('%0200d', value) FROM generate_series(1, 2000);
    CREATE INDEX by_balance ON account (balance);
    BEGIN; DELETE FROM account WHERE id > 10; ROLLBACK;
    SELECT 'after a rollback: ' || count(*) FROM account;"
echo "journal: $(sql 'PRAGMA journal_mode = WAL')"

transfers() {
    for _ in {1..30}; do
        echo "BEGIN IMMEDIATE; UPDATE account SET balance = balance - 1 WHERE id = $1;
            UPDATE account SET balance = balance + 1 WHERE id = 3; COMMIT;"
    done | sql
}
transfers 1 &
first=$!
transfers 2
wait $first
echo "after two writers: $(sql 'SELECT group_concat(balance) FROM account WHERE id <= 3')"

coproc OTHER { exec sqlite3 -bail bank.db; }
other=$!
ask() {
    echo "$1" >&"${OTHER[1]}"
    read -r answer <&"${OTHER[0]}"
    echo "$2: $answer"
}
ask 'BEGIN; SELECT sum(balance) FROM account;' "a reader sees"
sql 'UPDATE account SET balance = balance + 1'
ask 'SELECT sum(balance) FROM account; COMMIT;' "in its snapshot"
ask 'SELECT sum(balance) FROM account;' "and then"
ask "PRAGMA cache_size = 5; BEGIN; UPDATE account SET balance = 0, note = ''; SELECT changes();" "uncommitted"
sqlite3 bank.db 'DELETE FROM account' 2>&1 | grep -o 'database is locked' || [[ ${PIPESTATUS[1]} == 0 ]]
kill -KILL $other
wait $other 2>/dev/null || echo "left behind:" bank.db*

sql "PRAGMA mmap_size = 10000000; SELECT 'recovered: ' || sum(balance) FROM account; VACUUM;"
echo "integrity: $(sql 'PRAGMA integrity_check')"
echo "at the end:" bank.db*
sql .sha3sum
