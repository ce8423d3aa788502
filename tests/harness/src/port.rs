use std::net::{Ipv4Addr, TcpListener, UdpSocket};

/// A loopback port that no other test is given while this process lives, so a server can restart on it.
pub fn free_port() -> u16 {
    // Below the range that the kernel uses for outgoing connections.
    for port in std::iter::repeat_with(|| fastrand::u16(12_000..32_000)).take(1000) {
        // The UDP port of the same number serves as a lock between processes.
        let address = (Ipv4Addr::LOCALHOST, port);
        if let Ok(lock) = UdpSocket::bind(address)
            && TcpListener::bind(address).is_ok()
        {
            std::mem::forget(lock);
            return port;
        }
    }
    panic!("found no free port on loopback");
}
