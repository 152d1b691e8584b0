//! Linux's error numbers, as errors of a call.

use tessera_sdk::Error;

macro_rules! errors {
    ($($name:ident)*) => {
        $(#[doc = concat!("Linux's `", stringify!($name), "`.")]
        pub const $name: Error = Error::new(linux_raw_sys::errno::$name as u64);)*

        /// The name of one of these errors.
        pub fn name(error: Error) -> Option<&'static str> {
            [$(($name, stringify!($name))),*].into_iter().find_map(|(known, name)| (known == error).then_some(name))
        }
    };
}

errors! {
    EPERM ENOENT ESRCH EINTR EIO ENXIO E2BIG ENOEXEC EBADF ECHILD EAGAIN ENOMEM EACCES EFAULT ENOTBLK EBUSY EEXIST
    EXDEV ENODEV ENOTDIR EISDIR EINVAL ENFILE EMFILE ENOTTY ETXTBSY EFBIG ENOSPC ESPIPE EROFS EMLINK EPIPE ERANGE
    EDEADLK ENAMETOOLONG ENOLCK ENOSYS ENOTEMPTY ELOOP ENODATA EOVERFLOW ELIBBAD ENOTSOCK EOPNOTSUPP ETIMEDOUT
    EDOM ENOMSG EIDRM EPROTO EBADMSG EBADFD EDESTADDRREQ EMSGSIZE EPROTOTYPE ENOPROTOOPT EPROTONOSUPPORT
    ESOCKTNOSUPPORT EAFNOSUPPORT EADDRINUSE EADDRNOTAVAIL ENETDOWN ENETUNREACH ECONNABORTED ECONNRESET ENOBUFS EISCONN
    ENOTCONN ETOOMANYREFS ECONNREFUSED EHOSTUNREACH EALREADY EINPROGRESS ECANCELED EOWNERDEAD
}
