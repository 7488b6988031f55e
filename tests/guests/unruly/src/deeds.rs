use std::hint::black_box;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{env, fs};

use millrace_sdk::{Result, log};

static CALLS: AtomicU32 = AtomicU32::new(0);

/// Does a deed such as `read FILE`, and says what came of it.
pub fn perform(deed: &str) -> Result<String> {
    match deed.split(' ').collect::<Vec<_>>()[..] {
        ["say", word] => return Ok(word.into()),
        ["count"] => return Ok(CALLS.fetch_add(1, Ordering::Relaxed).to_string()),
        ["fail"] => return Err("the mill is dry".into()),
        ["panic"] => panic!("the wheel came off"),
        ["exit"] => std::process::exit(1),
        ["loop"] => loop {
            black_box(());
        },
        ["sleep"] => std::thread::sleep(Duration::from_secs(86_400)),
        ["recurse"] => _ = recurse(0),
        ["hoard"] => loop {
            black_box(vec![1_u8; 1 << 20].leak());
        },
        ["allocate", mebibytes] => drop(black_box(vec![1_u8; mebibytes.parse::<usize>()? << 20])),
        ["log", text] => log!("{text}"),
        ["print", text] => println!("{text}"),
        ["flood", lines] => {
            (0..lines.parse()?).for_each(|line: u64| log!("line {line} {}", black_box("~").repeat(100)))
        }
        ["spew", mebibytes] => {
            (0..mebibytes.parse()?).try_for_each(|_: u32| std::io::stderr().write_all(&vec![b'~'; 1 << 20]))?;
        }
        ["stdin"] => return Ok(format!("{} bytes", std::io::stdin().read_to_end(&mut Vec::new())?)),
        ["arguments"] => return Ok(format!("{:?}", Vec::from_iter(env::args()))),
        ["variables"] => return Ok(format!("{:?}", Vec::from_iter(env::vars()))),
        ["read", path] => return Ok(fs::read_to_string(path)?),
        ["list", path] => return Ok(format!("{} entries", fs::read_dir(path)?.count())),
        ["write", path] => fs::write(path, "written")?,
        ["remove", path] => fs::remove_file(path)?,
        ["rename", from, to] => fs::rename(from, to)?,
        ["link", from, to] => fs::hard_link(from, to)?,
        ["hold", path] => {
            let open = Vec::from_iter((0..10_000).map_while(|_| fs::File::open(path).ok()));
            return Ok(open.len().to_string());
        }
        ["connect", address] => TcpStream::connect(address)?.write_all(b"hello")?,
        ["receive", address] => _ = TcpStream::connect(address)?.read(&mut [0])?,
        ["listen", address] => _ = TcpListener::bind(address)?,
        ["send", address] => _ = UdpSocket::bind("127.0.0.1:0")?.send_to(b"hello", address)?,
        ["resolve", address] => _ = address.to_socket_addrs()?,
        _ => panic!("there is no deed `{deed}`"),
    }
    Ok("done".into())
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) + depth } else { depth }
}
