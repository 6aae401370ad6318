//! State that the resources of one interpreter share, found by its type and made on first use.

use std::any::Any;

#[derive(Default)]
pub(crate) struct Shared(Vec<Box<dyn Any>>);

impl Shared {
    #[inline]
    pub fn get<T: Any + Default>(&mut self) -> &mut T {
        let index = self.0.iter().position(|state| state.is::<T>()).unwrap_or_else(|| {
            self.0.push(Box::new(T::default()));
            self.0.len() - 1
        });
        self.0[index].downcast_mut().expect("it was found by its type")
    }
}
