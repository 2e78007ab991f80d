extern "C" {
    fn pause() -> i32;
}

pub mod trees {
    pub struct Pear;

    impl Pear {
        #[inline(always)]
        fn rest(&self) {
            while unsafe { crate::pause() } != 7 {} /* rest */
        }
    }

    #[inline(never)]
    pub fn ripen() {
        Pear.rest(); /* ripen */
    }
}

#[no_mangle]
pub extern "C" fn entry() {
    trees::ripen(); /* entry */
    unsafe { pause() };
}
