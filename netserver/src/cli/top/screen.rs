//! The terminal, taken over for a while.

use std::io::{self, Read, Write};

use console::{Style, Term};
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr};

use super::layout::{Row, Tone};

/// The alternate screen, with no cursor and no wrapping, and the way back.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";
const CTRL_C: u8 = 3;

/// Dropping it gives the terminal back as it was.
pub(super) struct Screen {
    /// `None` if standard input is no terminal.
    original_modes: Option<Termios>,
    /// What it shows, and at which size.
    drawn: (String, usize, usize),
}

impl Screen {
    pub(super) fn enter() -> io::Result<Self> {
        let screen = Self { original_modes: tcgetattr(io::stdin()).ok(), drawn: Default::default() };
        if let Some(mut modes) = screen.original_modes.clone() {
            modes.local_modes.remove(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG);
            modes.special_codes[SpecialCodeIndex::VMIN] = 1;
            modes.special_codes[SpecialCodeIndex::VTIME] = 0;
            tcsetattr(io::stdin(), OptionalActions::Now, &modes)?;
        }
        print(ENTER)?;
        Ok(screen)
    }

    pub(super) fn has_keys(&self) -> bool {
        self.original_modes.is_some()
    }

    /// Its rows and its columns.
    pub(super) fn size(&self) -> (usize, usize) {
        let (height, width) = Term::stdout().size();
        (height.into(), width.into())
    }

    pub(super) fn draw(&mut self, rows: &[Row], height: usize, width: usize) -> io::Result<()> {
        let line = |number: usize| {
            let text = rows.get(number).map(|row| style(row.tone).apply_to(row.within(width)).to_string());
            format!("\x1b[{}H\x1b[2K{}", number + 1, text.unwrap_or_default())
        };
        let picture = ((0..height).map(line).collect(), height, width);
        if picture != self.drawn {
            self.drawn = picture;
            print(&self.drawn.0)?;
        }
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // Both fail only if the terminal is gone.
        let _ = print(LEAVE);
        if let Some(modes) = &self.original_modes {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, modes);
        }
    }
}

/// It also returns when the terminal hangs up.
pub(super) fn wait_for_quit_key() {
    io::stdin().lock().bytes().map_while(Result::ok).find(|key| matches!(*key, b'q' | b'Q' | CTRL_C));
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Heading => Style::new().bold(),
        Tone::Good => Style::new().green(),
        Tone::Warning => Style::new().yellow(),
        Tone::Bad => Style::new().red().bold(),
    }
}

fn print(text: &str) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(text.as_bytes())?;
    output.flush()
}
