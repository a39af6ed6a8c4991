//! Kubernetes' quantities, such as `250m`, `1536Mi` and `12e6`, as exact whole numbers.

use serde::Deserialize;

const DECIMAL: [(&str, i32); 10] = [
    ("n", -9),
    ("u", -6),
    ("m", -3),
    ("", 0),
    ("k", 3),
    ("M", 6),
    ("G", 9),
    ("T", 12),
    ("P", 15),
    ("E", 18),
];
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// In thousandths, rounded up as the API server rounds a request. Too large a one is the largest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "String")]
pub struct Quantity(u128);

impl Quantity {
    pub fn millis(self) -> u64 {
        self.0.try_into().unwrap_or(u64::MAX)
    }

    /// Rounded up.
    pub fn units(self) -> u64 {
        self.0.div_ceil(1000).try_into().unwrap_or(u64::MAX)
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('+').unwrap_or(text);
        let is_suffix = |c: char| !c.is_ascii_digit() && c != '.';
        let (number, suffix) = text.split_at(text.find(is_suffix).unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let fraction = fraction.get(..18).unwrap_or(fraction);
        let digits = (whole.chars().chain(fraction.chars())).try_fold(0u128, |sum, digit| {
            let digit = digit.to_digit(10)?.into();
            Some(sum.saturating_mul(10).saturating_add(digit))
        })?;
        let (factor, exponent) = match BINARY.iter().position(|unit| *unit == suffix) {
            Some(place) => (1 << (10 * (place + 1)), 0),
            None => match DECIMAL.iter().find(|(unit, _)| *unit == suffix) {
                Some((_, exponent)) => (1, *exponent),
                None => (1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
            },
        };
        let exponent = exponent.saturating_add(3 - fraction.len() as i32);
        let scale = 10u128.saturating_pow(exponent.unsigned_abs());
        let digits = digits.saturating_mul(factor);
        Some(Self(match exponent {
            0.. => digits.saturating_mul(scale),
            _ => digits.div_ceil(scale),
        }))
    }
}

/// The API server stores only valid quantities, and refuses a negative request.
impl From<String> for Quantity {
    fn from(text: String) -> Self {
        Self::parse(&text).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_is_exact() {
        for (text, millis, units) in [
            ("0", 0, 0),
            ("250m", 250, 1),
            ("2", 2_000, 2),
            ("+1.5", 1_500, 2),
            (".1", 100, 1),
            ("100u", 1, 1),
            ("1500001n", 2, 1),
            ("3k", 3_000_000, 3_000),
            ("129M", 129_000_000_000, 129_000_000),
            ("129e6", 129_000_000_000, 129_000_000),
            ("1E3", 1_000_000, 1_000),
            ("5e-3", 5, 1),
            ("1.5Ki", 1_536_000, 1_536),
            ("128974848100m", 128_974_848_100, 128_974_849),
            ("1Gi", 1000 << 30, 1 << 30),
            ("9007199254740993", 9_007_199_254_740_993_000, (1 << 53) + 1),
            ("2E", u64::MAX, 2_000_000_000_000_000_000),
            ("7Ei", u64::MAX, 7 << 60),
            ("1e400", u64::MAX, u64::MAX),
            ("1e-400", 1, 1),
            ("-1", 0, 0),
            ("1.2.3", 0, 0),
        ] {
            let quantity = Quantity::from(text.to_owned());
            assert_eq!(
                (quantity.millis(), quantity.units()),
                (millis, units),
                "{text}"
            );
        }
    }
}
