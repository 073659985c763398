//! The subroutines that Fortran calls.
//!
//! Fortran passes every argument by reference, and after them the length of each string. A string
//! is padded with blanks, and has no final zero.

use std::ffi::{CStr, CString, c_char, c_int};
use std::slice;

use crate::pointers::Text;

/// Exports each subroutine with no, one and two underscores after its name, and in upper case, as
/// compilers differ. The engine does not count its work.
macro_rules! subroutines {
    ($prefix:literal: $(fn $name:ident $parameters:tt $body:block)*) => {$(
        subroutines!(@export $prefix $name $parameters $body);
    )*};
    (@export $prefix:literal $name:ident ($($parameter:ident: $kind:ty),* $(,)?) $body:block) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, stringify!($name), "_"))]
            extern "C" fn usual($($parameter: $kind),*) {
                let _paused = hwtally::embed::pause();
                $body
            }
            #[unsafe(export_name = concat!($prefix, stringify!($name)))]
            extern "C" fn bare($($parameter: $kind),*) {
                usual($($parameter),*)
            }
            #[unsafe(export_name = concat!($prefix, stringify!($name), "__"))]
            extern "C" fn doubled($($parameter: $kind),*) {
                usual($($parameter),*)
            }
            pastey::paste! {
                #[unsafe(no_mangle)]
                extern "C" fn [<$prefix:upper $name:upper>]($($parameter: $kind),*) {
                    usual($($parameter),*)
                }
            }
        };
    };
}

mod likwid;
mod papi;

/// A scalar argument. Rust code cannot make one. It is no reference, since programs pass one
/// variable for several arguments.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Scalar<T>(*mut T);

type Integer = Scalar<c_int>;

impl<T: Copy> Scalar<T> {
    fn get(self) -> T {
        // SAFETY: Fortran passes the address of a value of the documented type.
        unsafe { self.0.read() }
    }

    fn set(self, value: T) {
        // SAFETY: as above.
        unsafe { self.0.write(value) }
    }

    /// Lends the value to a call that may change it.
    fn update<R>(self, call: impl FnOnce(Option<&mut T>) -> R) -> R {
        let mut value = self.get();
        let result = call(Some(&mut value));
        self.set(value);
        result
    }
}

/// A string argument. Rust code cannot make one.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Characters(*mut u8);

/// The length of a string. Newer compilers pass a `size_t`, whose low half this is.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Length(c_int);

impl Characters {
    /// Lends the string, without its padding, to a call of the C interface.
    fn lend<R>(self, length: Length, call: impl FnOnce(Text) -> R) -> R {
        let bytes = match usize::try_from(length.0) {
            // SAFETY: Fortran passes the string's true length.
            Ok(length @ 1..) => unsafe { slice::from_raw_parts(self.0, length) },
            _ => &[],
        };
        let bytes = CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes);
        let text = CString::new(bytes.trim_ascii_end()).unwrap_or_default();
        // SAFETY: the text outlasts the call.
        call(unsafe { Text::new(&text) })
    }

    /// Stores as much of a C string as fits, and blanks after it.
    fn set(self, length: Length, text: &[c_char]) {
        let bytes = text.iter().map(|c| c.to_ne_bytes()[0]).take_while(|&byte| byte != 0);
        for (index, byte) in (0..length.0).zip(bytes.chain(std::iter::repeat(b' '))) {
            // SAFETY: Fortran passes the string's true length.
            unsafe { self.0.add(index as usize).write(byte) };
        }
    }
}
