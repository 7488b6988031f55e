//! A panel of bars for each case that has contenders to compare.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::figure::{Figure, MILLRACE};

const WIDTH: u32 = 760;
const ROW: i32 = 24;
const MARGIN: i32 = 14;
const BARS_LEFT: i32 = 110;
const LONGEST_BAR: f64 = 540.0;
const OURS: RGBColor = RGBColor(0x0b, 0x72, 0x85);
const THEIRS: RGBColor = RGBColor(0xad, 0xb5, 0xbd);

pub struct Panel {
    pub title: &'static str,
    pub figures: Vec<Figure>,
}

impl Panel {
    fn bars(&self) -> impl Iterator<Item = (&'static str, &Figure)> {
        self.figures.iter().filter_map(|figure| Some((figure.contender?, figure)))
    }

    fn height(&self) -> i32 {
        (self.bars().count() as i32 + 1) * ROW + MARGIN
    }

    fn draw(&self, area: &DrawingArea<SVGBackend, Shift>, top: i32) -> Result<()> {
        let font = ("sans-serif", 17).into_font();
        let style = |font: &FontDesc<'static>| font.color(&BLACK).pos(Pos::new(HPos::Left, VPos::Center));
        area.draw_text(self.title, &style(&font.style(FontStyle::Bold)), (MARGIN, top + ROW / 2))?;
        let highest = self.bars().map(|(_, figure)| figure.median()).fold(0.0, f64::max);
        for (row, (contender, figure)) in (1..).zip(self.bars()) {
            let middle = top + row * ROW + ROW / 2;
            let right = BARS_LEFT + (figure.median() / highest * LONGEST_BAR).ceil() as i32;
            let colour = if contender == MILLRACE { OURS } else { THEIRS };
            area.draw_text(contender, &style(&font), (MARGIN, middle))?;
            area.draw(&Rectangle::new([(BARS_LEFT, middle - ROW / 3), (right, middle + ROW / 3)], colour.filled()))?;
            area.draw_text(&figure.unit.show(figure.median()), &style(&font), (right + MARGIN / 2, middle))?;
        }
        Ok(())
    }
}

pub fn write(path: &Path, mut panels: Vec<Panel>) -> Result<()> {
    panels.retain(|panel| panel.bars().count() > 1);
    ensure!(!panels.is_empty(), "nothing to chart; choose cases that have peers");
    let mut svg = String::new();
    {
        let height = MARGIN + panels.iter().map(Panel::height).sum::<i32>();
        let area = SVGBackend::with_string(&mut svg, (WIDTH, height as u32)).into_drawing_area();
        area.fill(&WHITE)?;
        panels.iter().try_fold(MARGIN, |top, panel| panel.draw(&area, top).map(|()| top + panel.height()))?;
        area.present()?;
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(fs::write(path, svg)?)
}
