//! Moves rows from the old name of a group or a skill to its new one.
//!
//! The columns are found in the schema: `grp` holds a group, and `chat`, `feed` and `skill` hold a
//! skill or one of its chats. So a new table needs nothing here if it uses these names.

use anyhow::Result;

use super::db::{Db, Topic, parsed};
use crate::{
    config::rename::Rename,
    domain::{
        names::{ChatId, TERMINAL},
        owner::Owner,
    },
};

/// Both names may have usage on one day, which must add up.
const ADD_USAGE: &str = "
    INSERT INTO usage
    SELECT day, ?2, model, task, calls, input, cached, cache_write, output, cost, unpriced_calls
    FROM usage WHERE grp = ?1
    ON CONFLICT DO UPDATE SET
        calls = calls + excluded.calls, input = input + excluded.input,
        cached = cached + excluded.cached, cache_write = cache_write + excluded.cache_write,
        output = output + excluded.output, cost = cost + excluded.cost,
        unpriced_calls = unpriced_calls + excluded.unpriced_calls";

/// The journal knows saved state by `TOOL:GROUP`.
const GROUP_IN_JOURNAL: &str = "
    UPDATE events SET journal = json_set(journal, '$.effect.target',
        replace(journal ->> '$.effect.target', ':' || ?1, ':' || ?2))
    WHERE CASE WHEN json_valid(journal) THEN journal ->> '$.effect.target' GLOB '*_state:' || ?1 END";

/// The journal knows a skill's tool by `SKILL TOOL` or `SKILL/SCOPE TOOL`.
const SKILL_IN_JOURNAL: &str = "
    UPDATE events SET journal = json_set(journal, '$.effect.target',
        ?2 || substr(journal ->> '$.effect.target', length(?1) + 1))
    WHERE CASE WHEN json_valid(journal) THEN journal ->> '$.effect.target' GLOB ?1 || '[ /]*' END";

/// A file that waits to be sent is in its skill's HOME.
const OUTGOING_FILES: &str = "
    UPDATE outbox
    SET file = replace(file, '/skills/' || ?1 || '/outgoing/', '/skills/' || ?2 || '/outgoing/')
    WHERE file NOT NULL";

/// If the skill already runs under its new name, that name knows better how far a chat is read.
const OUTDATED_CHATS: &str = "
    DELETE FROM chats WHERE declared_at IS NULL AND chat GLOB ?1 || ':*' AND EXISTS (
        SELECT 1 FROM chats AS new WHERE new.chat = ?2 || substr(chats.chat, length(?1) + 1))";

/// Work that waits in one chat.
pub struct WaitingInChat {
    pub chat: ChatId,
    pub count: u32,
}

impl Db<'_> {
    /// Moves the rows, and notes that the files have yet to follow.
    pub fn begin_renames(&self, renames: &[Rename]) -> Result<()> {
        self.exec("DELETE FROM unfinished_renames", [])?;
        for rename in renames {
            let values = [rename.from.kind(), rename.from.name(), &rename.to];
            self.exec("INSERT INTO unfinished_renames VALUES (?, ?, ?)", values)?;
            self.rename_rows(rename)?;
        }
        Ok(())
    }

    /// Call this when the files have moved. It moves the rows that were written under an old name
    /// in the meantime.
    pub fn finish_renames(&self) -> Result<()> {
        for rename in self.unfinished_renames()? {
            self.rename_rows(&rename)?;
            self.exec("DELETE FROM unfinished_renames", [])?;
        }
        Ok(())
    }

    pub fn unfinished_renames(&self) -> Result<Vec<Rename>> {
        let sql =
            "SELECT kind = 'group', old_name, new_name FROM unfinished_renames ORDER BY rowid";
        self.all(sql, [], |row| {
            let is_group = row.get(0)?;
            let owner = if is_group { Owner::Group } else { Owner::Skill };
            Ok(Rename {
                from: owner(parsed(row, 1)?),
                to: parsed(row, 2)?,
            })
        })
    }

    /// Whether a group or a skill has more here than its past.
    pub fn has_rows_of(&self, owner: &Owner) -> Result<bool> {
        let Owner::Skill(skill) = owner else {
            return self.group_has_data(owner.name());
        };
        let sql = "SELECT 1 FROM chats WHERE chat GLOB ?1 || ':*'
                   UNION ALL SELECT 1 FROM outbox WHERE outcome IS NULL AND chat GLOB ?1 || ':*'";
        self.exists(sql, [&**skill])
    }

    /// A key under which two groups have saved different values.
    pub fn conflicting_state_key(&self, group: &str, other: &str) -> Result<Option<String>> {
        let sql = "SELECT key FROM state AS one JOIN state AS other USING (key)
                   WHERE one.grp = ? AND other.grp = ? AND one.value != other.value";
        self.value(sql, [group, other])
    }

    /// How many messages wait for a turn in each chat.
    pub fn waiting_messages_by_chat(&self) -> Result<Vec<WaitingInChat>> {
        self.count_by_chat("inbox WHERE handled IS NULL AND kind = 'turn' AND task IS NULL")
    }

    pub fn unsent_replies_by_chat(&self) -> Result<Vec<WaitingInChat>> {
        self.count_by_chat("outbox WHERE outcome IS NULL")
    }

    fn count_by_chat(&self, rows: &str) -> Result<Vec<WaitingInChat>> {
        let sql = format!("SELECT +chat, count(*) FROM {rows} GROUP BY 1");
        let read = |row: &rusqlite::Row| {
            Ok(WaitingInChat {
                chat: parsed(row, 0)?,
                count: row.get(1)?,
            })
        };
        // The inbox and the outbox set aside their own unreadable rows.
        self.all_skipping_unreadable(&sql, [], read)
    }

    fn rename_rows(&self, rename: &Rename) -> Result<()> {
        let old = &**rename.from.name();
        let new = &*rename.to;
        match rename.from {
            Owner::Group(_) => self.rename_group(old, new)?,
            Owner::Skill(_) => {
                self.rename_skill(old, new)?;
                self.rename_chats_in_tasks(rename)?;
            }
        }
        for topic in [Topic::Inbox, Topic::Outbox, Topic::Tasks] {
            self.wake(topic);
        }
        Ok(())
    }

    fn rename_group(&self, old: &str, new: &str) -> Result<()> {
        self.exec(ADD_USAGE, [old, new])?;
        self.exec("DELETE FROM usage WHERE grp = ?", [old])?;
        self.exec(GROUP_IN_JOURNAL, [old, new])?;
        self.merge_passages(old, new)?;
        self.rename_in_columns("grp", old, new)?;
        let terminal = |group| ChatId::new(TERMINAL, group);
        self.rename_in_columns("chat", &terminal(old), &terminal(new))
    }

    fn rename_skill(&self, old: &str, new: &str) -> Result<()> {
        for sql in [SKILL_IN_JOURNAL, OUTGOING_FILES, OUTDATED_CHATS] {
            self.exec(sql, [old, new])?;
        }
        for column in ["chat", "feed", "skill"] {
            self.rename_in_columns(column, old, new)?;
        }
        Ok(())
    }

    fn rename_chats_in_tasks(&self, rename: &Rename) -> Result<()> {
        for mut task in self.tasks(None)? {
            let before = task.plan.clone();
            let senders = task.plan.asked_by.iter_mut().flatten();
            for chat in senders.chain(&mut task.plan.chat) {
                rename.apply_to_chat(chat);
            }
            if task.plan != before {
                self.save_task(&task)?;
            }
        }
        Ok(())
    }

    /// Replaces `old` where it is the whole value, or is followed by `:` or `/`, in every table
    /// that has `column`. Where both names have a row for one key, that of the old name is kept.
    fn rename_in_columns(&self, column: &str, old: &str, new: &str) -> Result<()> {
        for table in self.tables_with(column)? {
            let sql = format!(
                "UPDATE OR REPLACE {table} SET {column} = ?2 || substr({column}, length(?1) + 1)
                 WHERE {column} = ?1 OR {column} GLOB ?1 || '[:/]*'"
            );
            self.exec(&sql, [old, new])?;
        }
        Ok(())
    }

    fn tables_with(&self, column: &str) -> Result<Vec<String>> {
        let sql = "SELECT tables.name FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
                   WHERE tables.type = 'table' AND columns.name = ?";
        self.all(sql, [column], |row| row.get(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{domain::clock::Clock, store::Store};

    fn rename(owner: fn(crate::domain::names::Name) -> Owner) -> Rename {
        Rename {
            from: owner("old".parse().unwrap()),
            to: "new".parse().unwrap(),
        }
    }

    /// What `query` gives after `setup` and a rename that is applied twice.
    async fn after(setup: &'static [&str], rename: Rename, query: &'static str) -> Vec<String> {
        let renamed = Store::in_memory(Clock::System).run(move |db| {
            for sql in setup {
                db.exec(sql, [])?;
            }
            db.begin_renames(&[rename])?;
            db.finish_renames()?;
            assert_eq!(db.unfinished_renames()?, []);
            db.all(query, [], |row| row.get(0))
        });
        renamed.await.unwrap()
    }

    #[tokio::test]
    async fn any_table_is_renamed_by_its_column_names_and_similar_names_are_left_alone() {
        let setup = &[
            "CREATE TABLE later (grp TEXT, chat TEXT, feed TEXT)",
            "INSERT INTO later VALUES ('old', 'old:old:1', 'old'), ('older', 'old-2:1', 'old:1'),
                                      ('old', 'terminal:old/7', 'x:old')",
        ];
        let query = "SELECT concat_ws(' ', grp, chat, feed) FROM later";
        assert_eq!(
            after(setup, rename(Owner::Group), query).await,
            [
                "new old:old:1 old",
                "older old-2:1 old:1",
                "new terminal:new/7 x:old"
            ]
        );
        assert_eq!(
            after(setup, rename(Owner::Skill), query).await,
            [
                "old new:old:1 new",
                "older old-2:1 new:1",
                "old terminal:old/7 x:old"
            ]
        );
    }

    #[tokio::test]
    async fn the_usage_of_both_names_adds_up() {
        let setup = &["INSERT INTO usage VALUES ('2027-01-02', 'old', 'm', '', 1, 10, 0, 0, 0, 0, 0),
                                                ('2027-01-02', 'new', 'm', '', 2, 5, 0, 0, 0, 0, 0)"];
        let query = "SELECT concat_ws(' ', grp, calls, input) FROM usage";
        assert_eq!(
            after(setup, rename(Owner::Group), query).await,
            ["new 3 15"]
        );
    }

    #[tokio::test]
    async fn a_file_that_waits_to_be_sent_is_found_in_the_new_home() {
        let setup = &["INSERT INTO outbox (chat, text, file, created)
                       VALUES ('old:1', '', '/old/skills/old/outgoing/file-1/a.png', 0)"];
        let query = "SELECT concat_ws(' ', chat, file) FROM outbox";
        assert_eq!(
            after(setup, rename(Owner::Skill), query).await,
            ["new:1 /old/skills/new/outgoing/file-1/a.png"]
        );
    }
}
