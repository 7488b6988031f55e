//! How types relate to each other, and to columns.

use crate::{Column, Decimal, FieldType, Kind, Value};

/// The digits before the point that a `BIGINT` may have.
const WHOLE_DIGITS: u8 = 19;

/// A decimal with this many digits on each side of the point, or as many as there is room for.
pub fn decimal_type(before_point: u8, scale: u8) -> FieldType {
    let scale = scale.min(Decimal::MOST_DIGITS);
    FieldType::Decimal { precision: before_point.saturating_add(scale).clamp(1, Decimal::MOST_DIGITS), scale }
}

/// The type that values of both types are given where they come together, as in a union or a `CASE`.
pub fn common_type(one: &FieldType, other: &FieldType) -> FieldType {
    use FieldType as Type;
    match (one, other) {
        _ if one == other => one.clone(),
        (Type::Null, known) | (known, Type::Null) => known.clone(),
        (Type::Any, _) | (_, Type::Any) => Type::Any,
        (Type::Interval, number) | (number, Type::Interval) if number.is_number() => common_type(&Type::Number, number),
        (Type::Number, number) | (number, Type::Number) if number.is_number() => Type::Number,
        (Type::Float, number) | (number, Type::Float) if number.is_number() => Type::Float,
        (Type::Whole, &Type::Decimal { precision, scale }) | (&Type::Decimal { precision, scale }, Type::Whole) => {
            decimal_type(WHOLE_DIGITS.max(precision - scale), scale)
        }
        (&Type::Decimal { precision, scale }, &Type::Decimal { precision: other_precision, scale: other_scale }) => {
            decimal_type((precision - scale).max(other_precision - other_scale), scale.max(other_scale))
        }
        (Type::Date, Type::Time) | (Type::Time, Type::Date) => Type::Time,
        (Type::Array(one), Type::Array(other)) => Type::Array(common_type(one, other).into()),
        (Type::Map(one), Type::Map(other)) => Type::Map(common_type(one, other).into()),
        _ if one.is_nested() || other.is_nested() => Type::Any,
        _ => Type::Text,
    }
}

/// Whether none has more digits than this.
pub fn units_fit(units: &[i64], precision: u8) -> bool {
    let Some(most) = 10i64.checked_pow(precision.into()).map(|limit| limit - 1) else { return true };
    // Unlike a comparison of words, this is vectorised on any processor.
    units.iter().fold(0, |signs, &word| signs | most.wrapping_sub(word) | most.wrapping_add(word)) >= 0
}

/// Whether every value is of a type as it stands.
#[inline]
pub fn fits(column: &Column, ty: &FieldType) -> bool {
    if column.has(|kind| !ty.admits(kind)) {
        return false;
    }
    let &FieldType::Decimal { precision, scale } = ty else { return true };
    if let Some(units) = column.as_words().filter(|words| words.kind == Kind::Decimal) {
        return column.is_empty() || units.scale == scale && units_fit(units.words, precision);
    }
    let is_of_type = |decimal: Decimal| decimal.scale() == scale && decimal.fits(precision);
    if let Some(mut decimals) = column.decimals() {
        return decimals.all(is_of_type);
    }
    column.iter().all(|value| match value {
        Value::Decimal(decimal) => is_of_type(decimal),
        other => other.kind() == Kind::Null,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_common_type_is_the_same_in_either_order() {
        use FieldType::{Any, Array, Boolean, Date, Float, Null, Text, Time, Whole};
        for (one, other, common) in [
            (Null, Date, Date),
            (Whole, Float, Float),
            (Whole, decimal_type(2, 2), decimal_type(19, 2)),
            (decimal_type(10, 0), decimal_type(1, 3), decimal_type(10, 3)),
            (Date, Time, Time),
            (Boolean, Whole, Text),
            (Array(Whole.into()), Array(Float.into()), Array(Float.into())),
            (Array(Whole.into()), Text, Any),
        ] {
            assert_eq!(common_type(&one, &other), common);
            assert_eq!(common_type(&other, &one), common);
        }
    }
}
