<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>millrace</groupId>
  <artifactId>peers</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <modules>
    <module>jet</module>
    <module>flink</module>
  </modules>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <maven.compiler.release>17</maven.compiler.release>
  </properties>

  <build>
    <directory>${project.basedir}/../../../target/bench/${project.artifactId}</directory>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
        <configuration>
          <compileSourceRoots>
            <root>${project.basedir}/src</root>
            <root>${project.basedir}/../common</root>
          </compileSourceRoots>
          <proc>none</proc>
          <compilerArgs>
            <!-- Those two are about the peers' own jars. -->
            <arg>-Xlint:all,-classfile,-path</arg>
            <arg>-Werror</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <outputFile>${project.build.directory}/classpath</outputFile>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <configLocation>${project.basedir}/../checkstyle.xml</configLocation>
          <sourceDirectories>
            <directory>${project.basedir}/src</directory>
            <directory>${project.basedir}/../common</directory>
          </sourceDirectories>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
