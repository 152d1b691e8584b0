//! The options that are one integer each: their names, first values and rules.

use linux_raw_sys::net::*;

/// Linux's `SOL_UDPLITE` options, and `UDP_CORK`, which `linux-raw-sys` lacks.
const UDP_CORK: u32 = 1;
const UDPLITE_SEND_CSCOV: u32 = 10;
const UDPLITE_RECV_CSCOV: u32 = 11;
const HOPS: i32 = IPDEFTTL as i32;

/// What `setsockopt` makes of a value.
#[derive(Clone, Copy)]
pub enum Rule {
    /// Anything but zero becomes one.
    Flag,
    /// It must be within the bounds.
    Range(i32, i32),
    /// The same, but -1 stands for the first value.
    RangeOrDefault(i32, i32),
    /// It is moved within the bounds.
    Clamp(i32, i32),
    /// It has a rule of its own, or none.
    Special,
}

use Rule::*;

const COUNT: Rule = Range(0, i32::MAX);

pub struct Definition {
    pub setting: Setting,
    pub level: u32,
    pub name: u32,
    pub initial: i32,
    pub rule: Rule,
}

macro_rules! settings {
    ($($level:ident { $($setting:ident: $name:ident = $initial:expr, $rule:expr;)* })*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Setting {
            $($($setting,)*)*
        }

        /// In the order of [`Setting`].
        pub const DEFINITIONS: &[Definition] = &[$($(
            Definition { setting: Setting::$setting, level: $level, name: $name, initial: $initial, rule: $rule },
        )*)*];
    };
}

// Many only steer how packets are timed, sized or marked on a wire. Between two sockets that are joined directly they
// have nothing to steer, and are kept for `getsockopt`.
settings! {
    SOL_SOCKET {
        Debug: SO_DEBUG = 0, Flag;
        ReuseAddress: SO_REUSEADDR = 0, Flag;
        ReusePort: SO_REUSEPORT = 0, Flag;
        DontRoute: SO_DONTROUTE = 0, Flag;
        Broadcast: SO_BROADCAST = 0, Flag;
        SendBuffer: SO_SNDBUF = super::DEFAULT_BUFFER as i32, Special;
        ReceiveBuffer: SO_RCVBUF = super::DEFAULT_BUFFER as i32, Special;
        KeepAlive: SO_KEEPALIVE = 0, Flag;
        UrgentInline: SO_OOBINLINE = 0, Flag;
        NoChecksum: SO_NO_CHECK = 0, Flag;
        Priority: SO_PRIORITY = 0, Special;
        PassCredentials: SO_PASSCRED = 0, Flag;
        PassSecurity: SO_PASSSEC = 0, Flag;
        LowWater: SO_RCVLOWAT = 1, Special;
        Mark: SO_MARK = 0, Special;
        Interface: SO_BINDTOIFINDEX = 0, Special;
        BusyPoll: SO_BUSY_POLL = 0, COUNT;
        IncomingCpu: SO_INCOMING_CPU = -1, Special;
    }
    SOL_IP {
        Class: IP_TOS = 0, Special;
        Hops: IP_TTL = HOPS, RangeOrDefault(1, 255);
        TellsDestination: IP_PKTINFO = 0, Flag;
        TellsHops: IP_RECVTTL = 0, Flag;
        TellsClass: IP_RECVTOS = 0, Flag;
        TellsEndpoint: IP_RECVORIGDSTADDR = 0, Flag;
        TellsOptions: IP_RECVOPTS = 0, Flag;
        TellsRawOptions: IP_RETOPTS = 0, Flag;
        Errors: IP_RECVERR = 0, Flag;
        Discovery: IP_MTU_DISCOVER = IP_PMTUDISC_WANT as i32, Range(0, IP_PMTUDISC_OMIT as i32);
        FreeBind: IP_FREEBIND = 0, Flag;
        BindWithoutPort: IP_BIND_ADDRESS_NO_PORT = 0, Flag;
        GroupHops: IP_MULTICAST_TTL = 1, RangeOrDefault(0, 255);
        GroupLoop: IP_MULTICAST_LOOP = 1, Flag;
        AllGroups: IP_MULTICAST_ALL = 1, Range(0, 1);
    }
    SOL_IPV6 {
        V6Only: IPV6_V6ONLY = 0, Flag;
        Class6: IPV6_TCLASS = 0, RangeOrDefault(0, 255);
        Hops6: IPV6_UNICAST_HOPS = HOPS, RangeOrDefault(0, 255);
        TellsDestination6: IPV6_RECVPKTINFO = 0, Flag;
        TellsHops6: IPV6_RECVHOPLIMIT = 0, Flag;
        TellsClass6: IPV6_RECVTCLASS = 0, Flag;
        TellsEndpoint6: IPV6_RECVORIGDSTADDR = 0, Flag;
        TellsHopOptions: IPV6_RECVHOPOPTS = 0, Flag;
        TellsDestinationOptions: IPV6_RECVDSTOPTS = 0, Flag;
        TellsRoute: IPV6_RECVRTHDR = 0, Flag;
        TellsPathMtu: IPV6_RECVPATHMTU = 0, Flag;
        Errors6: IPV6_RECVERR = 0, Flag;
        Discovery6: IPV6_MTU_DISCOVER = IPV6_PMTUDISC_WANT as i32, Range(0, IPV6_PMTUDISC_OMIT as i32);
        DontFragment: IPV6_DONTFRAG = 0, Flag;
        FreeBind6: IPV6_FREEBIND = 0, Flag;
        GroupHops6: IPV6_MULTICAST_HOPS = 1, RangeOrDefault(0, 255);
        GroupLoop6: IPV6_MULTICAST_LOOP = 1, Range(0, 1);
    }
    SOL_TCP {
        NoDelay: TCP_NODELAY = 0, Flag;
        Cork: TCP_CORK = 0, Flag;
        Segment: TCP_MAXSEG = 0, Special;
        KeepIdle: TCP_KEEPIDLE = 7200, Range(1, 32767);
        KeepInterval: TCP_KEEPINTVL = 75, Range(1, 32767);
        KeepCount: TCP_KEEPCNT = 9, Range(1, 127);
        Attempts: TCP_SYNCNT = 6, Range(1, 127);
        OrphanLinger: TCP_LINGER2 = 60, Clamp(-1, 120);
        DeferAccept: TCP_DEFER_ACCEPT = 0, Clamp(0, i32::MAX);
        WindowClamp: TCP_WINDOW_CLAMP = 0, Clamp(0, i32::MAX);
        QuickAck: TCP_QUICKACK = 1, Flag;
        ThinTimeouts: TCP_THIN_LINEAR_TIMEOUTS = 0, Range(0, 1);
        UserTimeout: TCP_USER_TIMEOUT = 0, COUNT;
        FastOpen: TCP_FASTOPEN = 0, COUNT;
        UnsentLowWater: TCP_NOTSENT_LOWAT = 0, Special;
    }
    SOL_UDP {
        UdpCork: UDP_CORK = 0, Flag;
    }
    SOL_UDPLITE {
        SendCoverage: UDPLITE_SEND_CSCOV = 0, Special;
        ReceiveCoverage: UDPLITE_RECV_CSCOV = 0, Special;
    }
}
