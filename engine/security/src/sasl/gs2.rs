//! The header that begins a client's first message in SCRAM and OAUTHBEARER (RFC 5801), and its way to write names.

/// The header of a client that binds no channel and acts as itself.
pub(super) const USUAL_HEADER: &str = "n,,";

pub(super) struct Header<'a> {
    /// All of it, with its last comma.
    pub(super) text: &'a str,
    /// Who the client asks to act as.
    acts_as: Option<String>,
}

impl<'a> Header<'a> {
    /// The header and what follows it.
    pub(super) fn split(message: &'a str) -> Result<(Self, &'a str), &'static str> {
        const MALFORMED: &str = "the first message does not begin with a GS2 header";
        let (binding, rest) = message.split_once(',').ok_or(MALFORMED)?;
        let (identity, rest) = rest.split_once(',').ok_or(MALFORMED)?;
        match binding {
            // With `y` the client could bind, and has rightly seen that we cannot.
            "n" | "y" => {}
            _ if binding.starts_with("p=") => return Err("the client demands channel binding, which is not offered"),
            _ => return Err(MALFORMED),
        }
        let acts_as = match identity {
            "" => None,
            _ => Some(identity.strip_prefix("a=").and_then(unescape).ok_or(MALFORMED)?),
        };
        Ok((Self { text: &message[..message.len() - rest.len()], acts_as }, rest))
    }

    pub(super) fn acts_as_other_than(&self, user: &str) -> bool {
        self.acts_as.as_ref().is_some_and(|name| name != user)
    }
}

pub(super) fn escape(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

/// `None` for an empty name, a NUL or a stray `=`.
pub(super) fn unescape(text: &str) -> Option<String> {
    let mut parts = text.split('=');
    let mut name = parts.next()?.to_owned();
    for part in parts {
        let (code, rest) = part.split_at_checked(2)?;
        name.push(match code {
            "2C" => ',',
            "3D" => '=',
            _ => return None,
        });
        name.push_str(rest);
    }
    (!name.is_empty() && !name.contains('\0')).then_some(name)
}
