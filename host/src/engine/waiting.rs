//! Says which of a node's splits keeps windows waiting, and which flag would release them.

use super::board::Board;
use crate::job::{Operation, Vertex};
use crate::table::Time;
use crate::time::Duration;
use crate::watermark::Holder;

/// How long windows wait on a silent split before the job says so.
const PATIENCE: Duration = Duration(5000);

/// A warning's topic and text.
pub fn cause(board: &Board) -> Option<(String, String)> {
    let is_window =
        |vertex: &Vertex| matches!(&vertex.operation, Operation::Combine(reduce) if !reduce.window.shape.is_totals());
    let vertices = board.plan.vertices.iter().zip(board.plan.branches());
    let branches = Vec::from_iter(vertices.filter(|(vertex, _)| is_window(vertex)).map(|(_, branch)| branch));
    let Holder { split, rules, all_idle } = board.lock().marks.holder(Time::now(), PATIENCE, &branches)?;
    let name = board.name(split);
    let advice = match rules.lag {
        None => format!("for {name} to end. To print them as they close, add --lag, as in --lag 1s"),
        Some(_) if all_idle => {
            format!(
                "since every split is idle, {name} too. To let the clock close them, add --max-lull or --wall-clock-lag"
            )
        }
        Some(_) if !rules.live => format!("on {name}, which has nothing to read"),
        Some(_) => format!(
            "on {name}, which has nothing to read. After {} (--idle) other splits go on without it; \
             --max-lull would let the clock close them",
            rules.idle
        ),
    };
    Some((format!("waiting {split} {all_idle}"), format!("windows are waiting {advice}")))
}
