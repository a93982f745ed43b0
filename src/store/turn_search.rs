//! Finds turns by their words, through the index of `recall`.

use anyhow::Result;
use rusqlite::params;

use super::{db::Db, passages::GroupIds, recall::any_of};
use crate::policy::words::query_words;

const MAX_QUERY_BYTES: usize = 500;

/// The groups share this many of the newest matches.
const MAX_MATCHES: usize = 2000;
const MIN_MATCHES_OF_GROUP: usize = 20;

/// A message belongs to the turns that were to answer it. What the assistant said belongs to the turn
/// that was running, unless that took over an hour.
const TURNS_OF_MATCHES: &str = "
    WITH found AS MATERIALIZED (
        SELECT message, time FROM passages WHERE overheard IS NULL AND id IN (
            SELECT rowid FROM passage_index
            WHERE passage_index MATCH ?1 AND rowid BETWEEN ?2 AND ?3 ORDER BY rowid DESC LIMIT ?4))
    SELECT turn FROM found JOIN turn_messages USING (message)
    UNION ALL
    SELECT (SELECT iif(coalesce(ended, time) >= time, number, NULL) FROM turns INDEXED BY turns_started
            WHERE started BETWEEN time - 3600000 AND time AND grp = ?5 ORDER BY started DESC LIMIT 1)
    FROM found WHERE message IS NULL";

impl Db<'_> {
    /// The keys of the turns, of one group or of all, that fit [`super::turns::TurnFilter::search`].
    pub(super) fn turns_with(&self, text: &str, group: Option<&str>) -> Result<Vec<i64>> {
        let sql = "SELECT number FROM turns WHERE task IN (?1, 'hook.' || ?1)
                   ORDER BY number DESC LIMIT ?2";
        let mut keys = self.all(sql, params![text, MAX_MATCHES as i64], |row| row.get(0))?;

        let words = query_words(&text[..text.floor_char_boundary(MAX_QUERY_BYTES)]);
        if words.is_empty() {
            return Ok(keys);
        }
        let each_word: Vec<_> = words.iter().map(|word| any_of(&word.stems)).collect();
        let expression = each_word.join(" AND ");
        let sql = "SELECT number, grp FROM recall_groups WHERE grp = coalesce(?, grp)";
        let groups: Vec<(i64, String)> =
            self.all(sql, [group], |row| Ok((row.get(0)?, row.get(1)?)))?;
        for (number, name) in &groups {
            let limit = (MAX_MATCHES / groups.len()).max(MIN_MATCHES_OF_GROUP) as i64;
            let (first, last) = GroupIds(*number).all().into_inner();
            let values = params![expression, first, last, limit, name];
            let found: Vec<Option<i64>> = self.all(TURNS_OF_MATCHES, values, |row| row.get(0))?;
            keys.extend(found.into_iter().flatten());
        }
        Ok(keys)
    }
}
