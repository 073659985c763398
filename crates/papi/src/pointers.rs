//! The pointers that C passes. Any may be null; one that is not is as the header describes it.
//!
//! Safe code cannot construct a `Text`, an `Out` or an `Array`. Each comes from a C caller, who
//! promises that it is valid.

use std::ffi::{CStr, c_char, c_int, c_longlong, c_ulong};
use std::mem::MaybeUninit;

use crate::abi::PAPI_EINVAL;
use crate::failure::{Failure, Result};

pub const NULL: Failure = Failure::because(PAPI_EINVAL, "a pointer is null");

/// Stores a result where the caller wants it.
pub fn put<T>(place: Option<&mut MaybeUninit<T>>, value: T) -> Result {
    place.ok_or(NULL)?.write(value);
    Ok(())
}

/// Copies as much of `text` as fits, in whole characters and with a final zero.
pub fn copy_text(field: &mut [c_char], text: &str) {
    let text = &text[..text.floor_char_boundary(field.len() - 1)];
    field.iter_mut().zip(text.bytes().chain([0])).for_each(|(to, byte)| *to = byte as c_char);
}

/// A string that ends in a zero.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    /// # Safety
    /// `text` must outlast every use of the result.
    pub unsafe fn new(text: &CStr) -> Self {
        Self(text.as_ptr())
    }

    pub fn get(&self) -> Result<&CStr> {
        // SAFETY: the C caller's promise.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }).ok_or(NULL)
    }
}

/// An output parameter of a call that has several. Programs pass the same dummy variable for all
/// that they do not want, and `&mut` references must not alias.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Out<T>(*mut T);

pub type FloatOut = Out<f32>;
pub type CountOut = Out<c_longlong>;

impl<T> Out<T> {
    /// Fails if it is null.
    pub fn check(&self) -> Result {
        if self.0.is_null() { Err(NULL) } else { Ok(()) }
    }

    pub fn put(&self, value: T) -> Result {
        // SAFETY: the C caller's promise.
        self.check().map(|()| unsafe { self.0.write(value) })
    }
}

/// An array whose length the call's other arguments imply.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Array<T>(*mut T);

pub type Values = Array<c_longlong>;
pub type Numbers = Array<c_int>;
pub type ThreadIds = Array<c_ulong>;
pub type Buffer = Array<c_char>;

impl<T> Array<T> {
    #[inline(always)]
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// # Safety
    /// The header must promise at least `length` elements.
    #[inline(always)]
    pub unsafe fn first(&mut self, length: usize) -> Result<&mut [T]> {
        // SAFETY: the promises of both callers.
        (!self.is_null())
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.0, length) })
            .ok_or(NULL)
    }

    /// Stores items in an array whose length is in `number`, and sets `number` to how many were
    /// stored. If the array is null or its length is 0, `number` becomes the number of items.
    ///
    /// # Safety
    /// The header must promise that `number` is the array's length.
    pub unsafe fn list(
        mut self,
        number: Option<&mut c_int>,
        items: impl Iterator<Item = T>,
    ) -> Result {
        let number = number.ok_or(NULL)?;
        let listed = if self.is_null() || *number == 0 {
            items.count()
        } else {
            // SAFETY: the caller's promise.
            let room = unsafe { self.first(length(*number)?) }?;
            room.iter_mut().zip(items).map(|(place, item)| *place = item).count()
        };
        *number = listed as c_int;
        Ok(())
    }
}

/// Checks a length that C passed.
pub fn length(number: c_int) -> Result<usize> {
    usize::try_from(number).map_err(|_| Failure::because(PAPI_EINVAL, "a number is negative"))
}
