//! One copy of several, on real JVMs.

use crate::app::App;
use crate::support::*;

#[test]
#[ignore = "needs root, Java and Maven"]
fn of_two_copies_of_the_jar_a_path_drains_one() {
    let _built = jar("tomcat", BOOT_3);
    on_private_host(|| {
        let [billing, email] =
            [(); 2].map(|()| App::new("cp $JAR app.jar; exec java -jar app.jar --server.port=$P"));
        gstop("--name app.jar").exits(3);
        billing.drain_by(&format!("--name {}", billing.folder.path("app.jar")));
        assert_eq!(email.port.request("/").unwrap().status(), Some(200));
    });
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_current_link_that_is_switched_before_the_stop() {
    let app = App::new(
        "mkdir r1 r2; cp $JAR r1/app.jar; cp $JAR r2/app.jar; ln -s r1 current
        exec java -jar $PWD/current/app.jar --server.port=$P",
    );
    let in_folder = |script: &str| run(bash(script).current_dir(app.folder.path("")));
    in_folder("ln -sfn r2 current; gstop -n --name r2/app.jar").exits(1);
    in_folder("gstop -n --name app.jar --dir r2").exits(1);
    in_folder("gstop -n --name r1/app.jar").exits(0);
    in_folder("cd current; gstop -n --name ./app.jar").exits(0);
    in_folder("rm -r r1; gstop -n --name app.jar --dir r1").exits(0);
    app.drain_by(&format!("--name {}", app.folder.path("current/app.jar")));
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_jar_with_the_launch_script_by_its_link_and_by_the_apps_pid_file() {
    let jar = jar("tomcat,launch-script", BOOT_3);
    let script = format!(
        "cp {jar} .; ln -s app.jar orders$P; PIDFILE=$PWD/app.pid exec ./orders$P --server.port=$P"
    );
    let app = App::new(&script);
    gstop(format!("--name orders{}", app.port))
        .exits(0)
        .prints("stopped java app.jar");
    assert!(app.process.stdout().contains("hook finished") && !app.process.is_running());

    let app = App::new(&script);
    app.drain_by(&format!("--pidfile {}", app.folder.path("app.pid")));
    app.process.finish();
}

#[test]
#[ignore = "needs root and Tomcat"]
fn of_two_tomcats_with_one_home_the_advice_stops_the_half_stopped_one() {
    on_private_host(|| {
        let folder = Folder::new();
        let leak = "<% Thread t = new Thread(() -> { while (true) java.util.concurrent.locks.LockSupport.park(); }); t.setDaemon(false); t.start(); %>";
        let [(stuck, _a), (healthy, _b)] = [("a", 8080), ("b", 8081)].map(|(name, number)| {
            let (base, port) = (folder.path(name), Port::claim(number).unwrap());
            succeed(&mut command(
                "tomcat10-instance-create",
                format!("-p {port} -c {} {base}", number + 10),
            ));
            folder.write(&format!("{name}/webapps/ROOT/index.jsp"), leak);
            let tomcat = Started::new(&mut bash(format!("{base}/bin/startup.sh")));
            until("the page", || {
                port.request("/")
                    .is_ok_and(|request| request.status() == Some(200))
            });
            (port, tomcat)
        });
        run(&mut bash(folder.path("a/bin/shutdown.sh"))).exits(0);
        until("a free port", || stuck.is_free());

        gstop("--name Bootstrap")
            .exits(3)
            .says(folder.path("a"))
            .says(folder.path("b"));
        let advice = gstop("--name Bootstrap -t 5 8080")
            .exits(1)
            .says("does not have it open")
            .advice();
        run(&mut bash(advice))
            .exits(0)
            .prints("stopped java Bootstrap");
        assert_eq!(healthy.request("/").unwrap().status(), Some(200));
        gstop(format!("--name Bootstrap --dir {}", folder.path("a")))
            .exits(1)
            .says(folder.path("b"));
        gstop(format!("--name Bootstrap --dir {}", folder.path("b"))).exits(0);
        assert!(healthy.is_free());
    });
}

#[test]
#[ignore = "needs root and Jetty"]
fn jettys_launcher_takes_the_jvm_that_it_started_along() {
    on_private_host(|| {
        let (folder, port) = (Folder::new(), Port::claim(8080).unwrap());
        let start = "-jar /usr/share/jetty9/start.jar jetty.home=/usr/share/jetty9 jetty.base=. --module=http --exec -Xmx64m jetty.http.port=8080";
        let _jetty = Started::new(command("java", start).current_dir(folder.path("")));
        port.until_answering();
        let run = gstop("--name start.jar")
            .exits(0)
            .prints("stopped java XmlConfiguration");
        assert!(port.is_free(), "{run}");
    });
}
